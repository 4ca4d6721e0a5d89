package clonesetplan

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/events"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Failure is why the API server refused an action. The zero value is none.
type Failure struct {
	Reason, Message string
}

// Failures are the outcome of a plan's actions. Conflicts are not among them.
type Failures struct {
	Scale, Update Failure
}

// conditionInputs is what the steps of a pass found in the way.
type conditionInputs struct {
	set    *v1alpha1.CloneSet
	now    time.Time
	limits limits

	// outstanding says that some pod has yet to be created, deleted or updated.
	outstanding bool
	holdup      holdup

	// blocked is why an old pod cannot be updated.
	blocked Failure
	// pending is something other than a pod that the set waits for.
	refusal, scaleLimited, backingOff, pending string
	// overdue says that the progress deadline has passed, and returningTo where an automatic rollback goes.
	overdue     bool
	returningTo string

	badOptions []string
}

type condition = v1alpha1.CloneSetCondition

// Status returns the status to store, given how the actions went.
func (p *Plan) Status(failures Failures) v1alpha1.CloneSetStatus {
	c, status := &p.conditions, p.status
	failures.Update = cmp.Or(failures.Update, c.blocked)
	if invalid := (Failure{v1alpha1.ReasonInvalidSpec, c.refusal}); c.refusal != "" && int(status.Replicas) < c.limits.replicas && len(p.Creations) == 0 {
		failures.Scale = invalid
	} else if c.refusal != "" {
		failures.Update = invalid
	}

	// A template that has never given a pod is nothing to go back to.
	if c.set.Status.CurrentRevision == "" && status.Replicas == 0 && failures.Scale != (Failure{}) {
		status.CurrentRevision = ""
	}

	add := func(conditionType v1alpha1.CloneSetConditionType, holds bool, reason, message string) {
		status.Conditions = append(status.Conditions, c.stamp(conditionType, holds, reason, message))
	}
	if needed := max(c.limits.replicas-c.limits.maxUnavailable, min(c.limits.replicas, 1)); int(status.AvailableReplicas) >= needed {
		add(v1alpha1.CloneSetConditionAvailable, true, v1alpha1.ReasonMinimumReplicasAvailable, "CloneSet has minimum availability")
	} else {
		add(v1alpha1.CloneSetConditionAvailable, false, v1alpha1.ReasonMinimumReplicasUnavailable, fmt.Sprintf("CloneSet needs %d available pods", needed))
	}
	progressing, reason, message := c.progress(&status, failures)
	add(v1alpha1.CloneSetConditionProgressing, progressing, reason, message)
	if f := failures.Scale; f != (Failure{}) {
		add(v1alpha1.CloneSetConditionFailedScale, true, f.Reason, f.Message)
	}
	if f := failures.Update; f != (Failure{}) {
		add(v1alpha1.CloneSetConditionFailedUpdate, true, f.Reason, f.Message)
	}
	if len(c.badOptions) > 0 {
		add(v1alpha1.CloneSetConditionInvalidAnnotation, true, "InvalidAnnotation", strings.Join(c.badOptions, "; "))
	}
	return status
}

// ScaleLimited says why pods are missing on purpose, or "".
func (p *Plan) ScaleLimited() string { return p.conditions.scaleLimited }

// rest says why the set is where its spec wants it for now; "" if it is not.
func (c *conditionInputs) rest(s *v1alpha1.CloneSetStatus) (reason, message string) {
	strategy := &c.set.Spec.UpdateStrategy
	switch settled := !c.outstanding && s.UpdatedReplicas < s.Replicas; {
	case !c.outstanding && s.UpdatedAvailableReplicas == s.Replicas:
		return v1alpha1.ReasonCloneSetAvailable, "CloneSet is available"
	case strategy.Paused:
		return v1alpha1.ReasonCloneSetPaused, "CloneSet is paused"
	case settled && c.limits.partition > 0 && s.UpdatedAvailableReplicas >= s.ExpectedUpdatedReplicas:
		message = "CloneSet has been paused due to partition ready"
		if excess := s.UpdatedReplicas - s.ExpectedUpdatedReplicas; excess > 0 && s.CurrentRevision != s.UpdateRevision {
			message += fmt.Sprintf("; %d more pods are updated than the partition allows, and stay so without %s", excess, v1alpha1.PartitionRollbackAnnotation)
		}
		return v1alpha1.ReasonProgressPartitionAvailable, message
	case settled && strategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType && s.UpdatedReplicas < s.ExpectedUpdatedReplicas && !c.holdup.stalled:
		return v1alpha1.ReasonWaitingForPodDeletion, "updateStrategy.type is OnDelete: old pods are updated when they are deleted"
	default:
		return "", ""
	}
}

func (c *conditionInputs) progress(s *v1alpha1.CloneSetStatus, failures Failures) (progressing bool, reason, message string) {
	failure, waitingFor := cmp.Or(failures.Update, failures.Scale), ""
	if c.holdup.message != "" {
		waitingFor = "; waiting for " + c.holdup.message
	} else if c.pending != "" && s.AvailableReplicas == s.Replicas {
		waitingFor = "; waiting for " + c.pending
	}
	timedOut := "CloneSet revision " + s.UpdateRevision + " has timed out progressing"
	if c.overdue && failure.Message != "" {
		waitingFor = "; " + failure.Message
	}
	switch reason, message := c.rest(s); {
	case c.returningTo != "":
		return false, v1alpha1.ReasonRolledBack, timedOut + "; pods are rolled back to revision " + c.returningTo + " until the template changes" + waitingFor
	case c.overdue:
		return false, v1alpha1.ReasonProgressDeadlineExceeded, timedOut + waitingFor
	case failure != Failure{}:
		return false, failure.Reason, failure.Message
	case reason != "":
		return true, reason, message + waitingFor
	case c.holdup.stalled:
		return false, v1alpha1.ReasonPodStalled, c.holdup.message
	case c.scaleLimited != "" && c.limits.scaleUnavailable == 0:
		return false, v1alpha1.ReasonScaleUpLimited, c.scaleLimited
	default:
		return true, v1alpha1.ReasonCloneSetUpdated, "CloneSet is progressing" + waitingFor
	}
}

// stamp builds a condition, keeping the stored one's times for what has not changed.
func (c *conditionInputs) stamp(conditionType v1alpha1.CloneSetConditionType, holds bool, reason, message string) condition {
	now := metav1.NewTime(c.now).Rfc3339Copy()
	next := condition{
		Type: conditionType, Status: corev1.ConditionFalse, Reason: reason, Message: events.Clip(message),
		ObservedGeneration: c.set.Generation, LastUpdateTime: now, LastTransitionTime: now,
	}
	if holds {
		next.Status = corev1.ConditionTrue
	}
	if stored := c.set.Status.Condition(conditionType); stored != nil && stored.Status == next.Status {
		next.LastTransitionTime = stored.LastTransitionTime
		if stored.Reason == reason {
			next.LastUpdateTime = stored.LastUpdateTime
		}
	}
	return next
}
