package clonesetplan

import (
	"cmp"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func progressDeadline(spec *v1alpha1.CloneSetSpec) (deadline time.Duration, on bool) {
	seconds := ptr.Deref(spec.ProgressDeadlineSeconds, math.MaxInt32)
	return time.Duration(seconds) * time.Second, seconds != math.MaxInt32
}

// trackDeadline runs the clock, which lives in the status. It starts with a rollout,
// restarts on progress, and stops whenever the set is where its spec wants it for now.
func (p *planner) trackDeadline() {
	stored, s, c := &p.Set.Status, &p.plan.status, &p.plan.conditions
	if p.direction == abandoning {
		s.RolledBackRevision, s.LastProgressTime, c.overdue, c.returningTo = stored.RolledBackRevision, stored.LastProgressTime, true, p.Update.Name
		return
	}
	deadline, on := progressDeadline(&p.Set.Spec)
	reason, _ := c.rest(s)
	newRollout := s.UpdateRevision != stored.UpdateRevision || stored.RolledBackRevision != ""
	if !on || reason != "" || (stored.LastProgressTime == nil && !newRollout && !c.outstanding && s.CurrentRevision == s.UpdateRevision) {
		return
	}

	s.LastProgressTime = stored.LastProgressTime
	if s.LastProgressTime == nil || newRollout || s.UpdatedReplicas > stored.UpdatedReplicas || s.UpdatedAvailableReplicas > stored.UpdatedAvailableReplicas ||
		s.Replicas-s.UpdatedReplicas < stored.Replicas-stored.UpdatedReplicas {
		s.LastProgressTime = new(metav1.NewTime(p.now).Rfc3339Copy())
	}
	expiresAt := s.LastProgressTime.Add(deadline + time.Second) // it was rounded down
	if p.wakeAt(expiresAt); !p.now.Before(expiresAt) {
		// The rollback begins with the next plan, once this decision is stored.
		if c.overdue = true; p.fallback() != nil {
			s.RolledBackRevision, c.returningTo = s.UpdateRevision, p.fallback().Name
		}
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
	p.Refusal, p.AdmittedImages = "", nil
	for _, m := range p.active {
		m.updated = m.revision == p.Update
	}
}
