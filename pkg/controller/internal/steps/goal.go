package steps

import (
	"math"

	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Limit returns the goal as far as the steps let it go.
func (c *Canary) Limit(goal rollout.Goal) *rollout.Goal {
	goal.Tracks = c.tracks()
	if !c.Unfinished() || goal.Reason == rollout.AutoRollback {
		return &goal
	}
	if c.next != nil {
		goal.Stable = c.wayBack(c.next)
	}
	if c.rollsBack() && goal.Stable != nil {
		return returning(goal, 0, rollout.AutoRollback)
	}

	// A rollout that may not move on keeps the canary pods that it has, and gets no more.
	wanted := 0
	if c.stored != nil {
		wanted = min(wantedPods(c.stored, c.w.Replicas), wantedPods(c.next, c.w.Replicas))
	}
	onRevision, restarted := wanted, wanted
	if !c.mayMove() {
		onRevision = min(wanted, c.w.Pods.Count(c.hasRevision))
		restarted = min(wanted, c.w.Pods.Count(c.isCanary))
	}
	goal.KeepStale = c.w.Replicas - restarted
	if !c.JudgesTemplate() || goal.IsRollback() {
		return &goal
	}
	if kept, due := c.podsToKeep(wanted); due && goal.Stable != nil {
		return returning(goal, kept, rollout.BeyondStep)
	}
	goal.Reason = rollout.NewTemplate
	goal.KeepOld = max(goal.KeepOld, c.podsToLeaveOld(onRevision))
	return &goal
}

// podsToLeaveOld counts each missing pod as one of the step's, since it may be a replacement that is on its way.
//
// That fails for a StatefulSet of four whose first pod is broken: it has no other until that one is updated.
func (c *Canary) podsToLeaveOld(wanted int) int {
	updated := c.w.Pods.Count(c.hasRevision)
	if c.w.AwaitsOldPod && updated < wanted {
		return min(c.w.Replicas-wanted, len(c.w.Pods)-updated-1)
	}
	return c.w.Replicas - wanted
}

func returning(goal rollout.Goal, keep int, reason rollout.Reason) *rollout.Goal {
	goal.KeepStale = math.MaxInt32
	return goal.ReturningTo(goal.Stable, keep, reason)
}

// wayBack returns the revision that canary pods can return to, or nil. Configuration has no way back.
func (c *Canary) wayBack(run *record) *revision.Revision {
	stable := c.w.Revisions.History.Named(run.StableRevision)
	if !changesRevision(run) || c.w.CannotReturn != "" || !c.w.Revisions.Buildable(stable) {
		return nil
	}
	return stable
}

// staysInSteps is false once the steps have ended, even if that is yet to be stored. No pod is sent back then.
func (c *Canary) staysInSteps() bool { return inSteps(c.stored) && inSteps(c.next) }

func (c *Canary) rollsBack() bool {
	if !c.staysInSteps() {
		return false
	}
	return c.stored.Phase == berthv1alpha1.CanaryRolledBack || c.stored.Phase == berthv1alpha1.CanaryAborted
}

// mayMove reports whether both the stored record and the next let pods be updated.
func (c *Canary) mayMove() bool {
	moves := func(r *record) bool { return !r.Phase.Stopped() && r.Phase != berthv1alpha1.CanaryHeld }
	return c.stored != nil && moves(c.stored) && moves(c.next)
}

// podsToKeep returns how many pods stay off the stable revision, and whether any others have to return to it now:
// those of a superseded revision, and those that scaling or another controller has added to the step.
//
// With a step of one pod, v2 on five and the template on v3: one of the five gets v3 first. Once that is available,
// four return. Any sooner, a new canary that does not serve yet would be the first pod to make room for them.
func (c *Canary) podsToKeep(wanted int) (kept int, due bool) {
	if !c.staysInSteps() || !c.mayMove() || c.stored.PastSteps() || c.countAvailable(c.stored) < wanted {
		return 0, false
	}
	kept = min(c.w.Pods.Count(c.hasRevision), max(wanted, int(c.stored.InheritedPods)))
	notStable := c.w.Pods.Count(func(pod *rollout.Pod) bool { return pod.RevisionName() != c.stored.StableRevision })
	return kept, notStable > kept
}
