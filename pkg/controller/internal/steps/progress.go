package steps

import (
	"cmp"
	"fmt"
	"time"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Progress is what the steps have to say in the Progressing condition. The zero value is nothing.
type Progress struct {
	// Stalled says that the rollout will not go on by itself, and that nobody has planned it so.
	Stalled         bool
	Reason, Message string
}

// Progress has something to say only if the rollout Waits.
func (c *Canary) Progress() Progress {
	if !c.Waits() {
		return Progress{}
	}
	run := c.next
	step := run.StepName()
	reached := fmt.Sprintf("The rollout is at %s, with %d of %d pods; waiting for ", step, run.WantedPods, c.w.Replicas)
	switch run.Phase {
	case berthv1alpha1.CanaryPausing:
		end := run.ReachedAt.Add(pauseOf(run.Steps[run.Step-1])).UTC().Format(time.RFC3339)
		return Progress{Reason: berthv1alpha1.ReasonStepPaused, Message: reached + "its pause to end at " + end}
	case berthv1alpha1.CanaryChecking:
		return Progress{Reason: berthv1alpha1.ReasonStepPaused, Message: reached + run.Cause + " to pass"}
	case berthv1alpha1.CanaryInconclusive:
		return Progress{Reason: berthv1alpha1.ReasonChecksInconclusive, Message: reached + "a value of " + run.Cause}
	case berthv1alpha1.CanaryAwaitingPromotion:
		return Progress{Reason: berthv1alpha1.ReasonAwaitingPromotion, Message: reached + "kubectl berth promote"}
	case berthv1alpha1.CanaryHeld:
		return stalled(berthv1alpha1.ReasonInvalidRolloutPolicy, run.Cause+", so no pod is updated")
	case berthv1alpha1.CanaryAborted:
		return stalled(berthv1alpha1.ReasonAborted, "The rollout was aborted at "+step+c.aftermath(true))
	case berthv1alpha1.CanaryRolledBack:
		return stalled(v1alpha1.ReasonRolledBack, "The rollout failed at "+step+": "+run.Cause+c.aftermath(true))
	default:
		return stalled(berthv1alpha1.ReasonStepFailed, "The rollout failed at "+step+": "+run.Cause+c.aftermath(false))
	}
}

// Impasse says so if the step cannot get its pods by any move, and else returns the zero value. It is for a rollout
// that has stood still for long, since old pods may be down only for a moment.
//
// With four pods, maxUnavailable 1 and a step of one: three old pods are broken, and the fourth has the revision and
// stale configuration. To restart it would leave no pod in service, and to update another would exceed the step.
func (c *Canary) Impasse() Progress {
	run := c.next
	if c.undecided || !inSteps(run) || run.Phase != berthv1alpha1.CanaryUpdating || run.PastSteps() {
		return Progress{}
	}
	inStep := c.w.Pods.Filter(c.hasRevision)
	stale := inStep.FirstByName(isStale)
	isFull := len(inStep) >= int(run.WantedPods) && inStep.Count(c.isCanary) < int(run.WantedPods)
	if stale == nil || !isFull || inStep.Any((*rollout.Pod).IsUnavailable) {
		return Progress{}
	}
	if c.w.Pods.Count((*rollout.Pod).IsUnavailable) < max(c.w.Limits.MaxUnavailable, 1) {
		return Progress{}
	}
	message := fmt.Sprintf("The rollout cannot reach %s: pod %s must restart for the change of %s, and "+
		"unavailable pods outside the step use up maxUnavailable; raise that, or use kubectl berth promote --full",
		run.StepName(), stale.Name, stale.StaleBy)
	return stalled(berthv1alpha1.ReasonStepsNotPossible, message)
}

func stalled(reason, message string) Progress {
	return Progress{Stalled: true, Reason: reason, Message: message}
}

// aftermath says what becomes of the canary pods of a run that has stopped.
func (c *Canary) aftermath(shouldReturn bool) string {
	const until = " until kubectl berth retry, or another change"
	run := c.next
	switch {
	case !changesRevision(run):
		return "; configuration cannot be rolled back, so the pods stay as they are" + until
	case c.wayBack(run) == nil:
		cause := cmp.Or(c.w.CannotReturn, "revision "+run.StableRevision+" is gone or refused")
		return "; the pods cannot return, since " + cause + ", and stay as they are" + until
	case !shouldReturn:
		return "; the pods stay as they are" + until
	}
	notBack := c.w.Pods.Count(func(pod *rollout.Pod) bool {
		return pod.RevisionName() != run.StableRevision || pod.Updating()
	})
	if notBack > 0 {
		return fmt.Sprintf("; %d pods have yet to return to revision %s", notBack, run.StableRevision)
	}
	return "; all pods are on revision " + run.StableRevision + until
}

// Await has the workload woken when time alone changes the steps. It comes last, so that any other wait says more.
func (c *Canary) Await(b *rollout.Builder) {
	wait := rollout.Wait{Reason: rollout.WaitForStep, Until: c.alarm.Earliest()}
	if run := c.next; c.HoldsBack() && !c.Waits() && inSteps(run) {
		wait.Message = fmt.Sprintf("the pods of %s (%d of %d)", run.StepName(), run.AvailablePods, run.WantedPods)
	}
	if wait.Message != "" || !wait.Until.IsZero() {
		b.Record(wait)
	}
}

// ReportPartition says so if a user's partition keeps the step from its pods. That also holds back any restarts.
func (c *Canary) ReportPartition(b *rollout.Builder, partition int) {
	run := c.next
	if c.undecided || !inSteps(run) || run.Phase != berthv1alpha1.CanaryUpdating || run.PastSteps() {
		return
	}
	allowed := c.w.Replicas - partition
	if updated := c.w.Pods.Count(c.hasRevision); updated < allowed || updated >= int(run.WantedPods) {
		return
	}
	message := fmt.Sprintf("a lower partition: it lets %d pods be updated, and %s needs %d",
		allowed, run.StepName(), run.WantedPods)
	b.Record(rollout.Wait{Reason: rollout.WaitForPartition, Message: message})
}
