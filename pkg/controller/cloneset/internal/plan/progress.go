package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// progressState is what kstatus calls Current, InProgress and Failed.
type progressState int

const (
	stateDone progressState = iota
	stateReconciling
	stateStalled
)

// progress is what the conditions Progressing, Reconciling and Stalled say.
type progress struct {
	state           progressState
	reason, message string
}

func (c *conditionInputs) progress(s *v1alpha1.CloneSetStatus, failures Failures) progress {
	failure := cmp.Or(failures.Definite, failures.Update, failures.Scale)
	failing := failure != Failure{}
	cause := c.waitingFor()
	if failing {
		cause = "; " + failure.Message
	}
	timedOut := "CloneSet revision " + s.UpdateRevision + " has timed out progressing"

	switch {
	case c.returningTo != "":
		rollback := "; pods are rolled back to revision " + c.returningTo + " until the template changes"
		return progress{stateStalled, v1alpha1.ReasonRolledBack, timedOut + rollback + cause}
	case c.overdue:
		return progress{stateStalled, v1alpha1.ReasonProgressDeadlineExceeded, timedOut + cause}
	case failures.Definite != Failure{}, failing && (c.stalled || c.failedForTooLong(failures)):
		return progress{stateStalled, failure.Reason, failure.Message}
	case failing:
		retry := "CloneSet is progressing; waiting for another attempt at " + failure.Message
		return progress{stateReconciling, v1alpha1.ReasonCloneSetUpdated, retry}
	case c.stalled && c.holdup.message != "":
		return progress{stateStalled, v1alpha1.ReasonPodStalled, c.holdup.message + c.alsoWaitingFor()}
	case c.stalled:
		return progress{stateStalled, v1alpha1.ReasonProgressDeadlineExceeded, timedOut + cause}
	default:
		p := c.unhindered(s)
		p.message += cause
		return p
	}
}

// unhindered is the progress of a set in which nothing has failed.
func (c *conditionInputs) unhindered(s *v1alpha1.CloneSetStatus) progress {
	strategy := &c.set.Spec.UpdateStrategy
	settled := c.atTarget(s) && s.AvailableReplicas == s.Replicas
	// The spec asks for the old pods only if they are within the partition, and of no abandoned revision.
	done := settled && s.UpdatedReplicas >= s.ExpectedUpdatedReplicas && len(c.abandoned) == 0

	switch {
	case settled && s.UpdatedReplicas == s.Replicas:
		return progress{stateDone, v1alpha1.ReasonCloneSetAvailable, "CloneSet is available"}
	case strategy.Paused && done:
		return progress{stateDone, v1alpha1.ReasonCloneSetPaused, "CloneSet is paused"}
	case strategy.Paused:
		return progress{stateReconciling, v1alpha1.ReasonCloneSetPaused, "CloneSet is paused" + c.abandonedPods(s)}
	case done:
		return progress{stateDone, v1alpha1.ReasonProgressPartitionAvailable, partitionMessage(s)}
	case settled && strategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType:
		message := "updateStrategy.type is OnDelete: old pods are updated when they are deleted"
		return progress{stateReconciling, v1alpha1.ReasonWaitingForPodDeletion, message + c.abandonedPods(s)}
	case settled:
		message := "the partition holds back the revert" + c.abandonedPods(s) +
			"; set updateStrategy.partition to 0 to return them"
		return progress{stateReconciling, v1alpha1.ReasonRevertHeldByPartition, message}
	case c.scaleLimited != "" && c.limits.scaleUnavailable == 0:
		return progress{stateStalled, v1alpha1.ReasonScaleUpLimited, c.scaleLimited}
	default:
		return progress{stateReconciling, v1alpha1.ReasonCloneSetUpdated, "CloneSet is progressing"}
	}
}

// atTarget reports whether the controller has updated all the pods that it may, and they are available.
func (c *conditionInputs) atTarget(s *v1alpha1.CloneSetStatus) bool {
	if c.outstanding || s.UpdatedAvailableReplicas < s.UpdatedReplicas {
		return false
	}
	onDelete := c.set.Spec.UpdateStrategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType
	return onDelete || s.UpdatedReplicas >= s.ExpectedUpdatedReplicas
}

func partitionMessage(s *v1alpha1.CloneSetStatus) string {
	message := "CloneSet has been paused due to partition ready"
	if excess := s.UpdatedReplicas - s.ExpectedUpdatedReplicas; excess > 0 {
		message += fmt.Sprintf("; %d more pods are updated than the partition allows, and stay so without %s",
			excess, v1alpha1.PartitionRollbackAnnotation)
	}
	return message
}

func (c *conditionInputs) abandonedPods(s *v1alpha1.CloneSetStatus) string {
	if len(c.abandoned) == 0 {
		return ""
	}
	return fmt.Sprintf("; %d of %d pods are still on the abandoned revision %s",
		s.Replicas-s.UpdatedReplicas, s.Replicas, apiobject.SampleNames(c.abandoned))
}

// waitingFor is the end of a message. It names the pod that the set waits for, and whatever else it does.
func (c *conditionInputs) waitingFor() string {
	causes := slices.DeleteFunc([]string{c.holdup.message, c.pending}, func(cause string) bool { return cause == "" })
	if len(causes) == 0 {
		return ""
	}
	return "; waiting for " + strings.Join(causes, ", and for ")
}

func (c *conditionInputs) alsoWaitingFor() string {
	if c.pending == "" {
		return ""
	}
	return "; also waiting for " + c.pending
}

// failedForTooLong times a failing write by its condition, since no rollout need be under way: a claim may be growing.
func (c *conditionInputs) failedForTooLong(failures Failures) bool {
	lasted := func(conditionType v1alpha1.CloneSetConditionType, failure Failure) bool {
		stored := c.set.Status.Condition(conditionType)
		if stored == nil || failure.Reason == "" || stored.Reason != failure.Reason {
			return false
		}
		return c.now.Sub(stored.LastUpdateTime.Time) > Patience(&c.set.Spec)
	}
	return lasted(v1alpha1.CloneSetConditionFailedScale, failures.Scale) ||
		lasted(v1alpha1.CloneSetConditionFailedUpdate, failures.Update)
}
