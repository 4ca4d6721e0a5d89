package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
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

func (s *summary) progress(failures rollout.Failures) progress {
	failure := cmp.Or(failures.Definite, failures.Update, failures.Scale)
	failing := failure.Exists()
	cause := s.waitingFor()
	if failing {
		failure.Message = s.stall.AddTo(failure.Message)
		cause = "; " + failure.Message
	}
	timedOut := "CloneSet revision " + s.status.UpdateRevision + " has timed out progressing"
	if cause == "" && s.scaleLimited != "" {
		timedOut += "; " + s.scaleLimited
	}

	switch step, impasse := s.canary.Progress(), s.canary.Impasse(); {
	case step.Stalled:
		return progress{stateStalled, step.Reason, step.Message + cause}
	case s.deadline.returningTo != "":
		rollback := "; pods are rolled back to revision " + s.deadline.returningTo + " until the template changes"
		return progress{stateStalled, v1alpha1.ReasonRolledBack, timedOut + rollback + cause}
	case impasse.Stalled && !failing && (s.deadline.exceeded || s.deadline.stalled):
		return progress{stateStalled, impasse.Reason, impasse.Message + cause}
	case s.deadline.exceeded:
		return progress{stateStalled, v1alpha1.ReasonProgressDeadlineExceeded, timedOut + cause}
	case failures.Definite.Exists(), failing && (s.deadline.stalled || s.failedForTooLong(failures)):
		return progress{stateStalled, failure.Reason, failure.Message}
	case failing:
		retry := "CloneSet is progressing; waiting for another attempt at " + failure.Message
		return progress{stateReconciling, v1alpha1.ReasonCloneSetUpdated, retry}
	case s.deadline.stalled && s.stall.Message != "":
		return progress{stateStalled, v1alpha1.ReasonPodStalled, s.stall.Message + s.alsoWaitingFor()}
	case s.deadline.stalled:
		return progress{stateStalled, v1alpha1.ReasonProgressDeadlineExceeded, timedOut + cause}
	default:
		p := s.unhindered()
		p.message += cause
		return p
	}
}

// unhindered is the progress of a set in which nothing has failed.
func (s *summary) unhindered() progress {
	if step := s.canary.Progress(); step.Reason != "" {
		return progress{stateReconciling, step.Reason, step.Message}
	}
	paused := s.set.Spec.UpdateStrategy.Paused
	settled := s.atTarget() && s.status.AvailableReplicas == s.status.Replicas
	restarted := settled && !s.pods.active.Any((*rollout.Pod).AwaitsRestart) && !s.canary.HoldsBack()
	// The spec asks for the old pods only if they are within the partition, and of no abandoned revision.
	done := restarted && s.status.UpdatedReplicas >= s.status.ExpectedUpdatedReplicas && len(s.abandoned) == 0

	switch {
	case restarted && s.status.UpdatedReplicas == s.status.Replicas:
		return progress{stateDone, v1alpha1.ReasonCloneSetAvailable, "CloneSet is available"}
	case paused && done:
		return progress{stateDone, v1alpha1.ReasonCloneSetPaused, "CloneSet is paused"}
	case paused:
		return progress{stateReconciling, v1alpha1.ReasonCloneSetPaused, "CloneSet is paused" + s.abandonedPods()}
	case done:
		return progress{stateDone, v1alpha1.ReasonProgressPartitionAvailable, s.partitionMessage()}
	case settled && s.set.updatesOnDelete():
		message := "updateStrategy.type is OnDelete: old pods are updated when they are deleted"
		return progress{stateReconciling, v1alpha1.ReasonWaitingForPodDeletion, message + s.abandonedPods()}
	case restarted:
		message := "the partition holds back the revert" + s.abandonedPods() +
			"; set updateStrategy.partition to 0 to return them"
		return progress{stateReconciling, v1alpha1.ReasonRevertHeldByPartition, message}
	case s.scaleLimited != "" && s.set.limits.scaleUnavailable == 0:
		return progress{stateStalled, v1alpha1.ReasonScaleUpLimited, s.scaleLimited}
	default:
		return progress{stateReconciling, v1alpha1.ReasonCloneSetUpdated, "CloneSet is progressing"}
	}
}

func (s *summary) partitionMessage() string {
	message := "CloneSet has been paused due to partition ready"
	if excess := s.status.UpdatedReplicas - s.status.ExpectedUpdatedReplicas; excess > 0 {
		message += fmt.Sprintf("; %d more pods are updated than the partition allows, and stay so without %s",
			excess, v1alpha1.PartitionRollbackAnnotation)
	}
	return message
}

func (s *summary) abandonedPods() string {
	if len(s.abandoned) == 0 {
		return ""
	}
	return fmt.Sprintf("; %d of %d pods are still on the abandoned revision %s",
		s.status.Replicas-s.status.UpdatedReplicas, s.status.Replicas, apiobject.SampleNames(s.abandoned))
}

// waitingFor is the end of a message. It names the pod that the set waits for, and whatever else it does.
func (s *summary) waitingFor() string {
	causes := slices.DeleteFunc([]string{s.stall.Message, s.pending}, func(cause string) bool { return cause == "" })
	if len(causes) == 0 {
		return ""
	}
	return "; waiting for " + strings.Join(causes, ", and for ")
}

func (s *summary) alsoWaitingFor() string {
	if s.pending == "" {
		return ""
	}
	return "; also waiting for " + s.pending
}

// failedForTooLong times a failing write by its condition, since no rollout need be under way: a claim may be growing.
func (s *summary) failedForTooLong(failures rollout.Failures) bool {
	lasted := func(conditionType v1alpha1.CloneSetConditionType, failure rollout.Failure) bool {
		stored := s.set.Status.Condition(conditionType)
		if stored == nil || failure.Reason == "" || stored.Reason != failure.Reason {
			return false
		}
		return s.set.now.Sub(stored.LastUpdateTime.Time) > Patience(&s.set.Spec)
	}
	return lasted(v1alpha1.CloneSetConditionFailedScale, failures.Scale) ||
		lasted(v1alpha1.CloneSetConditionFailedUpdate, failures.Update)
}
