package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func hasProgressDeadline(spec *v1alpha1.CloneSetSpec) bool {
	return ptr.Deref(spec.ProgressDeadlineSeconds, math.MaxInt32) != math.MaxInt32
}

// trackDeadline runs the clock, which lives in the status. It starts with a rollout or a
// scaling, restarts on progress, and stops when the spec asks no more of the updated pods.
func (p *planner) trackDeadline() {
	stored, s, c := &p.Set.Status, &p.plan.status, &p.plan.conditions
	if p.direction == abandoning {
		s.RolledBackRevision, s.LastProgressTime, c.overdue, c.returningTo = stored.RolledBackRevision, stored.LastProgressTime, true, p.Update.Name
		return
	}
	hasDeadline := hasProgressDeadline(&p.Set.Spec)
	patienceIsEndless := !hasDeadline && p.Set.Spec.ProgressDeadlineSeconds != nil
	if patienceIsEndless || p.Set.Spec.UpdateStrategy.Paused {
		return
	}
	if !p.underWay() {
		// A pod that fails later is not the rollout's failure, so it has a clock of its own and causes no rollback.
		c.stalled = !c.holdup.since.IsZero() && p.patienceIsOver(c.holdup.since)
		return
	}

	s.LastProgressTime = stored.LastProgressTime
	if s.LastProgressTime == nil || p.newRollout() || p.progressed() || (!hasDeadline && p.specEdited()) {
		s.LastProgressTime = new(metav1.NewTime(p.now).Rfc3339Copy())
	}
	if !p.patienceIsOver(s.LastProgressTime.Time) {
		return
	}
	if !hasDeadline {
		c.stalled = true
		return
	}
	c.overdue = true
	// The rollback begins with the next plan, once this decision is stored.
	if fallback := p.fallback(); fallback != nil {
		s.RolledBackRevision = s.UpdateRevision
		c.returningTo = fallback.Name
	}
}

// patienceIsOver judges a wait that began at since, and has the set woken at its end.
func (p *planner) patienceIsOver(since time.Time) bool {
	end := since.Add(Patience(&p.Set.Spec) + time.Second) // since was rounded down
	if p.Set.Spec.ProgressDeadlineSeconds == nil {
		// The user never chose the default, so it must leave room for the waits that they did choose.
		end = end.Add(p.limits.minReady).Add(p.limits.grace)
	}
	p.wakeAt(end)
	return !p.now.Before(end)
}

// underWay reports whether a rollout or a scaling has yet to finish.
func (p *planner) underWay() bool {
	s, c := &p.plan.status, &p.plan.conditions
	if c.atTarget(s) {
		return false
	}
	if c.outstanding || p.Set.Status.LastProgressTime != nil || p.newRollout() {
		return true
	}
	return s.UpdatedReplicas < s.Replicas || p.current != p.template
}

func (p *planner) newRollout() bool {
	return p.plan.status.UpdateRevision != p.Set.Status.UpdateRevision || p.Set.Status.RolledBackRevision != ""
}

// specEdited reports a new generation, other than a scale-in. Whoever waits on it should not be failed by an old stall.
func (p *planner) specEdited() bool {
	stored, s := &p.Set.Status, &p.plan.status
	return s.ObservedGeneration != stored.ObservedGeneration &&
		s.ExpectedUpdatedReplicas >= stored.ExpectedUpdatedReplicas
}

// progressed reports whether the set has come closer to its spec since the stored status.
func (p *planner) progressed() bool {
	stored, s := &p.Set.Status, &p.plan.status
	switch {
	case s.UpdatedAvailableReplicas > stored.UpdatedAvailableReplicas:
		return true
	case s.UpdatedReplicas > stored.UpdatedReplicas:
		// Pods that are evicted and replaced over and over get the set nowhere.
		return !slices.ContainsFunc(p.active, func(m *member) bool {
			return !m.available && m.Annotations[v1alpha1.FailedPredecessorsAnnotation] != ""
		})
	case s.Replicas-s.UpdatedReplicas < stored.Replicas-stored.UpdatedReplicas:
		return true
	case s.UpdatedAvailableReplicas < s.UpdatedReplicas && s.UpdatedReplicas < s.Replicas:
		// While the set waits for an updated pod, old ones that come and go must not put off a rollback.
		return false
	default:
		scaledIn := s.Replicas < stored.Replicas && int(stored.Replicas) > p.limits.replicas
		return scaledIn || s.AvailableReplicas > stored.AvailableReplicas
	}
}

// direction is where pods are going.
type direction int

const (
	forward direction = iota
	// retreating returns the updated pods beyond the partition to the current revision.
	retreating
	// abandoning returns all pods to the last available revision.
	abandoning
)

// fallback returns the revision that an automatic rollback would go to, or nil.
func (p *planner) fallback() *revision.Revision {
	r := p.History.Named(cmp.Or(p.Set.Status.LastAvailableRevision, p.Set.Status.CurrentRevision))
	if !p.options.autoRollback || p.template == nil || r == p.template || !p.buildable(r) {
		return nil
	}
	return r
}

// chooseDirection makes a rollback an ordinary rollout toward another revision, with the same budgets.
func (p *planner) chooseDirection() {
	if !p.options.autoRollback && !p.options.partitionRollback {
		return
	}
	_, core, _ := p.groups()
	excess := count(core, isUpdated) - (p.limits.replicas - p.limits.partition)
	switch {
	case p.fallback() != nil && p.Set.Status.RolledBackRevision == p.template.Name:
		p.direction, p.Update, p.limits.partition = abandoning, p.fallback(), 0
	case p.options.partitionRollback && p.limits.partition > 0 && excess > 0 && p.template != nil && p.current != p.template && p.buildable(p.current):
		p.direction, p.Update = retreating, p.current
		p.limits.partition = count(core, func(m *member) bool { return m.revision != p.current }) - excess
	default:
		return
	}
	p.Refusal = ""
	for _, m := range p.active {
		m.updated = m.revision == p.Update
	}
}
