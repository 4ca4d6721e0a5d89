package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Failure is why the API server refused an action. The zero value is none.
type Failure struct {
	Reason, Message string
}

// Failures are the outcome of a plan's actions. Conflicts are not among them.
type Failures struct {
	Scale, Update Failure
	// Definite is one of them that trying again will not cure. The others get the set's patience.
	Definite Failure
}

// conditionInputs is what the steps of a pass found in the way.
type conditionInputs struct {
	set    *v1alpha1.CloneSet
	now    time.Time
	limits limits

	// outstanding says that some pod has yet to be created, deleted or updated.
	outstanding bool
	holdup      holdup
	// abandoned are the revisions that pods still run after the template was reverted.
	abandoned []string

	// blocked is why an old pod cannot be updated.
	blocked Failure
	// pending is something other than a pod that the set waits for.
	refusal, scaleLimited, backingOff, pending string
	// overdue says that the progress deadline has passed, and returningTo where an automatic rollback goes.
	overdue     bool
	returningTo string
	// stalled says that the set's patience is over, without a progress deadline having passed.
	stalled bool

	badOptions []string
}

type condition = v1alpha1.CloneSetCondition

// Status returns the status to store, given how the actions went.
func (p *Plan) Status(failures Failures) v1alpha1.CloneSetStatus {
	c, status := &p.conditions, p.status
	failures.Update = cmp.Or(failures.Update, c.blocked)
	failures.Definite = cmp.Or(failures.Definite, c.blocked)
	if c.refusal != "" {
		invalid := Failure{Reason: v1alpha1.ReasonInvalidSpec, Message: c.refusal}
		failures.Definite = invalid
		if int(status.Replicas) < c.limits.replicas && len(p.Creations) == 0 {
			failures.Scale = invalid
		} else {
			failures.Update = invalid
		}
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
	progress := c.progress(&status, failures)
	add(v1alpha1.CloneSetConditionProgressing, progress.state != stateStalled, progress.reason, progress.message)
	// kstatus takes whichever of these two comes first, so they never exist together.
	switch progress.state {
	case stateReconciling:
		add(v1alpha1.CloneSetConditionReconciling, true, progress.reason, progress.message)
	case stateStalled:
		add(v1alpha1.CloneSetConditionStalled, true, progress.reason, progress.message)
	case stateDone:
	}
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

// stamp builds a condition, keeping the stored one's times for what has not changed.
func (c *conditionInputs) stamp(conditionType v1alpha1.CloneSetConditionType, holds bool, reason, message string) condition {
	now := metav1.NewTime(c.now).Rfc3339Copy()
	next := condition{
		Type: conditionType, Status: corev1.ConditionFalse, Reason: reason, Message: apiobject.ClipMessage(message),
		ObservedGeneration: c.set.Generation, LastUpdateTime: now, LastTransitionTime: now,
	}
	if holds {
		next.Status = corev1.ConditionTrue
	}
	if stored := c.set.Status.Condition(conditionType); stored != nil && stored.Status == next.Status {
		// The condition that the CRD gives a new set has no times.
		if !stored.LastTransitionTime.IsZero() {
			next.LastTransitionTime = stored.LastTransitionTime
		}
		if stored.Reason == reason && !stored.LastUpdateTime.IsZero() {
			next.LastUpdateTime = stored.LastUpdateTime
		}
	}
	return next
}
