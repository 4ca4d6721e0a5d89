package plan

import "github.com/berth-project/berth/pkg/apis/apps/v1alpha1"

// summarize describes the snapshot, not the state that the plan's actions lead to.
func (p *planner) summarize() {
	s, c := &p.plan.status, &p.plan.conditions
	*s = v1alpha1.CloneSetStatus{
		ObservedGeneration:      p.Set.Generation,
		ExpectedUpdatedReplicas: int32(c.limits.replicas - c.limits.partition),
		CollisionCount:          p.Set.Status.CollisionCount,
	}
	if p.selector != nil {
		s.LabelSelector = p.selector.String()
	}
	if p.template != nil {
		s.UpdateRevision = p.template.Name
	}
	tally := func(counted bool, m *member, all, updated *int32) {
		if counted {
			*all++
			if m.revision != nil && m.revision == p.template && m.edited == "" {
				*updated++
			}
		}
	}
	for _, m := range p.active {
		tally(true, m, &s.Replicas, &s.UpdatedReplicas)
		tally(m.ready, m, &s.ReadyReplicas, &s.UpdatedReadyReplicas)
		if m.serving && !m.ready { // it is being updated in service
			s.ReadyReplicas++
		}
		tally(m.available, m, &s.AvailableReplicas, &s.UpdatedAvailableReplicas)
	}
	s.CurrentRevision = p.currentRevisionName(s)
	s.LastAvailableRevision = p.lastAvailableRevisionName(s)

	c.set, c.now, c.badOptions = p.Set, p.now, p.options.problems
	c.outstanding = c.outstanding || len(p.active) != p.limits.replicas || count(p.active, func(m *member) bool { return m.specified || m.leaving || m.extra }) > 0
	if p.plan.moves() {
		c.outstanding = true
	}
	c.abandoned = p.abandonedRevisions()
	c.holdup = p.findHoldup()
	p.trackDeadline()
}
