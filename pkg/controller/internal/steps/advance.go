package steps

import (
	"time"

	"github.com/berth-project/berth/internal/kube/apiobject"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// advance returns the run with what has happened since it was stored.
func (c *Canary) advance(run record) record {
	if !run.Phase.InSteps() {
		skippedSteps := run.Phase == berthv1alpha1.CanaryPromoted || run.Phase == berthv1alpha1.CanaryBypassed
		if skippedSteps && c.allAreCanaries() {
			return completed(run)
		}
		return run
	}
	if c.w.Bypass != "" && changesRevision(&run) {
		run.Phase = berthv1alpha1.CanaryBypassed
		run.Cause = c.w.Bypass
		return run
	}
	run = c.afterDecision(run)
	switch {
	case run.Phase == berthv1alpha1.CanaryPromoted:
		return run
	case run.Phase.Stopped():
		return c.counted(run)
	default:
		return c.judge(c.counted(c.withPolicy(run)))
	}
}

// afterDecision applies what a user has decided, if that is about this run and this step.
func (c *Canary) afterDecision(run record) record {
	state := c.snapshot.State
	if state == nil || state.Spec.Decision == nil {
		return run
	}
	decision := state.Spec.Decision
	if decision.Run != run.Run || decision.Step != run.Step {
		return run
	}
	stopped := run.Phase.Stopped()
	switch {
	case decision.Action == berthv1alpha1.Retry && stopped:
		return c.newRun(run)
	case decision.Action == berthv1alpha1.Abort:
		run.Phase = berthv1alpha1.CanaryAborted
	case decision.Action == berthv1alpha1.PromoteFully && !stopped:
		run.Phase = berthv1alpha1.CanaryPromoted
		run.Cause = ""
	case decision.Action == berthv1alpha1.Promote && !stopped && int(run.Step) <= len(run.Steps):
		return c.atNextStep(run)
	}
	return run
}

// withPolicy takes up an edit of the steps only until the first pod is updated. After that it could skip one.
func (c *Canary) withPolicy(run record) record {
	if c.policy == nil {
		return run
	}
	run.OnFailure = c.policy.onFailure
	untouched := run.Step == 1 && run.ReachedAt == nil && !c.w.Pods.Any(c.isCanary)
	if untouched || len(run.Steps) == 0 {
		run.Steps = c.policy.steps
	}
	return run
}

func (c *Canary) counted(run record) record {
	run.WantedPods = int32(wantedPods(&run, c.w.Replicas))
	run.AvailablePods = int32(c.countAvailable(&run))
	return run
}

// judge fails, holds or passes the step.
func (c *Canary) judge(run record) record {
	if cause := c.failureOfPods(&run); cause != "" {
		return c.failed(run, cause)
	}
	if c.policy == nil {
		run.Phase = berthv1alpha1.CanaryHeld
		run.Cause = c.problem
		return run
	}
	run.Checks = c.withAnswers(&run)
	if cause := c.failureOfChecks(&run); cause != "" {
		return c.failed(run, cause)
	}

	run.Cause = ""
	run.Phase = berthv1alpha1.CanaryUpdating
	if run.AvailablePods < run.WantedPods {
		run.ReachedAt = nil
		return run
	}
	if !run.PastSteps() {
		return c.judgeReached(run)
	}
	if c.allAreCanaries() {
		return completed(run)
	}
	return run
}

// judgeReached takes a step that has its pods through its pause, its checks and its promotion.
func (c *Canary) judgeReached(run record) record {
	if run.ReachedAt == nil {
		run.ReachedAt = new(apiobject.Timestamp(c.w.Now.Add(time.Second))) // rounded up, so that no pause is short
	}
	step := run.Steps[run.Step-1]
	inconclusive, unpassed := c.surveyChecks(&run)
	// A step with nothing else to wait for still rests until ReachedAt, so that the record shows it with its pods.
	rests := pauseOf(step) > 0 || (!step.Manual && unpassed == "")
	pausing := rests && c.alarm.WaitUntil(run.ReachedAt.Add(pauseOf(step)), c.w.Now)
	switch {
	case inconclusive != "":
		run.Phase = berthv1alpha1.CanaryInconclusive
		run.Cause = inconclusive
	case pausing:
		run.Phase = berthv1alpha1.CanaryPausing
	case unpassed != "":
		run.Phase = berthv1alpha1.CanaryChecking
		run.Cause = unpassed
	case step.Manual:
		run.Phase = berthv1alpha1.CanaryAwaitingPromotion
	default:
		return c.counted(c.atNextStep(run))
	}
	return run
}

func (c *Canary) failed(run record, cause string) record {
	run.Phase = berthv1alpha1.CanaryFailed
	if run.OnFailure == berthv1alpha1.RollbackOnFailure && c.wayBack(&run) != nil {
		run.Phase = berthv1alpha1.CanaryRolledBack
	}
	run.Cause = apiobject.ClipMessage(cause)
	return run
}

// completed makes what the run has rolled out the stable revision and configuration.
func completed(run record) record {
	run.Phase = berthv1alpha1.CanaryComplete
	run.StableRevision = run.Revision
	run.StableConfiguration = run.Configuration
	return run
}
