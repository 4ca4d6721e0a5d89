package clonesetplan

import "github.com/berth-project/berth/pkg/apis/apps/v1alpha1"

// summarize describes the snapshot, not the state that the plan's actions lead to.
func (p *planner) summarize() {
	s := &p.plan.status
	*s = v1alpha1.CloneSetStatus{
		ObservedGeneration:      p.Set.Generation,
		ExpectedUpdatedReplicas: int32(p.limits.replicas - p.limits.partition),
		CollisionCount:          p.Set.Status.CollisionCount,
	}
	if p.selector != nil {
		s.LabelSelector = p.selector.String()
	}
	tally := func(counted bool, m *member, all, updated *int32) {
		if counted {
			*all++
			if m.updated {
				*updated++
			}
		}
	}
	for _, m := range p.active {
		tally(true, m, &s.Replicas, &s.UpdatedReplicas)
		tally(m.ready, m, &s.ReadyReplicas, &s.UpdatedReadyReplicas)
		tally(m.available, m, &s.AvailableReplicas, &s.UpdatedAvailableReplicas)
	}

	if p.current != nil {
		s.CurrentRevision = p.current.Name
	}
	if p.Update != nil {
		s.UpdateRevision = p.Update.Name
		if p.Refusal == "" && s.UpdatedReplicas == s.Replicas && int(s.UpdatedReadyReplicas) >= p.limits.replicas {
			s.CurrentRevision = p.Update.Name
		}
	}

	c := &p.plan.conditions
	c.set, c.now, c.limits, c.refusal = p.Set, p.now, p.limits, p.Refusal
	c.outstanding = c.outstanding || len(p.active) != p.limits.replicas || count(p.active, func(m *member) bool { return m.specified }) > 0
	c.badOptions = p.options.problems
	c.holdup = p.findHoldup()
}
