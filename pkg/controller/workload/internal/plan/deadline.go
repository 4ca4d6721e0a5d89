package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// deadline is the state of a workload's clock, which lives in its status. The zero value is one that stands still.
type deadline struct {
	lastProgress *metav1.Time
	// exceeded says that a rollout has made no progress for too long.
	exceeded bool
	// returningTo is the revision of an automatic rollback, or nil.
	returningTo *revision.Revision
	// stall is the pod that the workload waits for, and stalled says that it has done so for too long.
	stall   rollout.Stall
	stalled bool
	// alarm is when time alone changes any of this.
	alarm timing.Alarm
}

// checkDeadline runs the clock. It starts with a rollout, restarts on progress, and stops when that is complete.
func checkDeadline(f *facts, goal *rollout.Goal) deadline {
	d := deadline{stall: rollout.FindStall(goal, f.staying, f.now)}
	d.alarm.At(d.stall.RecheckAt)
	if goal.Reason == rollout.AutoRollback && f.Status.RolledBackRevision != "" {
		d.lastProgress = f.Status.LastProgressTime
		d.exceeded = true
		d.returningTo = goal.Target
		return d
	}
	if goal.Paused || goal.Strategy == rollout.OnDelete || f.complete() || f.canary.Waits() {
		return d
	}
	if !f.underWay() {
		// A pod that fails after its rollout has a clock of its own, and causes no rollback.
		d.stalled = !d.stall.Since.IsZero() && !d.alarm.WaitUntil(f.deadlineAfter(d.stall.Since), f.now)
		return d
	}

	d.lastProgress = f.Status.LastProgressTime
	if d.lastProgress == nil || f.isNewRollout() || f.progressed() {
		d.lastProgress = new(apiobject.Timestamp(f.now))
	}
	d.exceeded = !d.alarm.WaitUntil(f.deadlineAfter(d.lastProgress.Time), f.now)
	if d.exceeded && !f.canary.Unfinished() {
		// The rollback begins with the next plan, once this decision is stored.
		d.returningTo = f.fallback()
	}
	return d
}

func (f *facts) deadlineAfter(since time.Time) time.Time {
	return since.Add(f.options.progressDeadline + time.Second) // since was rounded down
}

func (f *facts) underWay() bool {
	return f.Workload.Held() || f.hasOldPods() || f.Status.LastProgressTime != nil || f.isNewRollout()
}

func (f *facts) isNewRollout() bool {
	return nameOf(f.workload.Revisions.Template) != f.Status.UpdateRevision || f.Status.RolledBackRevision != ""
}

func (f *facts) progressed() bool {
	stored := rollout.Counts{
		Replicas:         f.Status.Replicas,
		Available:        f.Status.AvailableReplicas,
		Updated:          f.Status.UpdatedReplicas,
		UpdatedAvailable: f.Status.UpdatedAvailableReplicas,
	}
	return f.counts.ProgressedSince(stored, f.staying, f.desired)
}

func nameOf(r *revision.Revision) string {
	if r == nil {
		return ""
	}
	return r.Name
}
