package plan

import (
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// defaultPatience is a Deployment's default progress deadline.
const defaultPatience = 10 * time.Minute

// Patience is how long an obstacle that may pass by itself lasts before it counts as a failure.
func Patience(spec *v1alpha1.CloneSetSpec) time.Duration {
	if spec.ProgressDeadlineSeconds == nil {
		return defaultPatience
	}
	return time.Duration(*spec.ProgressDeadlineSeconds) * time.Second
}

// hasProgressDeadline takes the largest value for none, as a Deployment does.
func hasProgressDeadline(spec *v1alpha1.CloneSetSpec) bool {
	return ptr.Deref(spec.ProgressDeadlineSeconds, math.MaxInt32) != math.MaxInt32
}

// deadline is the state of a set's clock, which lives in the status. The zero value is a clock that stands still.
type deadline struct {
	lastProgress *metav1.Time
	// at is when the set's patience ends.
	at time.Time
	// exceeded says that the progress deadline has passed, and stalled that the patience is over in any other way.
	exceeded, stalled bool
	// rolledBack and returningTo name the revisions that an automatic rollback leaves and goes to.
	rolledBack, returningTo string
}

// checkDeadline runs the clock. It starts with a rollout or a scaling, restarts
// on progress, and stops when the spec asks no more of the updated pods.
func (s *summary) checkDeadline(goal *rollout.Goal) deadline {
	spec, stored := &s.set.Spec, &s.set.Status
	if goal.Reason == rollout.AutoRollback && stored.RolledBackRevision != "" {
		return deadline{
			lastProgress: stored.LastProgressTime,
			exceeded:     true,
			rolledBack:   stored.RolledBackRevision,
			returningTo:  goal.Target.Name,
		}
	}
	patienceIsEndless := spec.ProgressDeadlineSeconds != nil && !hasProgressDeadline(spec)
	if patienceIsEndless || goal.Paused || s.canary.Waits() {
		return deadline{}
	}
	if !s.underWay() {
		return s.deadlineOfStall()
	}

	d := deadline{lastProgress: stored.LastProgressTime}
	if d.lastProgress == nil || s.restartsClock() {
		d.lastProgress = new(apiobject.Timestamp(s.set.now))
	}
	d.at = s.set.endOfPatience(d.lastProgress.Time)
	if s.set.now.Before(d.at) {
		return d
	}
	d.exceeded = hasProgressDeadline(spec)
	d.stalled = !d.exceeded
	// The rollback begins with the next plan, once this decision is stored.
	if fallback := s.set.fallback(); fallback != nil && !s.canary.Unfinished() {
		d.rolledBack = s.status.UpdateRevision
		d.returningTo = fallback.Name
	}
	return d
}

// deadlineOfStall serves a pod that fails after its rollout. It has a clock of its own, and causes no rollback.
func (s *summary) deadlineOfStall() deadline {
	if s.stall.Since.IsZero() {
		return deadline{}
	}
	at := s.set.endOfPatience(s.stall.Since)
	return deadline{at: at, stalled: !s.set.now.Before(at)}
}

// endOfPatience is for a wait that began at since.
func (s *set) endOfPatience(since time.Time) time.Time {
	return since.Add(s.patience() + time.Second) // since was rounded down
}

func (s *set) patience() time.Duration {
	if s.Spec.ProgressDeadlineSeconds != nil {
		return Patience(&s.Spec)
	}
	// The user never chose the default, so it must leave room for the waits that they did choose.
	return defaultPatience + s.limits.MinReady + s.limits.GracePeriod
}

// underWay reports whether a rollout or a scaling has yet to finish.
func (s *summary) underWay() bool {
	if s.atTarget() {
		return false
	}
	if s.workRemains || s.set.Status.LastProgressTime != nil || s.isNewRollout() {
		return true
	}
	revisions := s.set.revisions()
	return s.status.UpdatedReplicas < s.status.Replicas || revisions.Stable != revisions.Template
}

func (s *summary) restartsClock() bool {
	return s.isNewRollout() || s.progressed() || (!hasProgressDeadline(&s.set.Spec) && s.specEdited())
}

func (s *summary) isNewRollout() bool {
	stored := &s.set.Status
	return s.status.UpdateRevision != stored.UpdateRevision || stored.RolledBackRevision != ""
}

// specEdited reports a new generation, other than a scale-in. Whoever waits on it should not be failed by an old stall.
func (s *summary) specEdited() bool {
	stored, next := &s.set.Status, &s.status
	return next.ObservedGeneration != stored.ObservedGeneration &&
		next.ExpectedUpdatedReplicas >= stored.ExpectedUpdatedReplicas
}

// progressed reports whether the set has come closer to its spec since the stored status.
func (s *summary) progressed() bool {
	return countsIn(&s.status).ProgressedSince(countsIn(&s.set.Status), s.pods.active, s.set.limits.Replicas)
}

func countsIn(status *v1alpha1.CloneSetStatus) rollout.Counts {
	return rollout.Counts{
		Replicas:         status.Replicas,
		Available:        status.AvailableReplicas,
		Updated:          status.UpdatedReplicas,
		UpdatedAvailable: status.UpdatedAvailableReplicas,
	}
}
