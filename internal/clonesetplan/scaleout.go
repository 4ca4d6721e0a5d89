package clonesetplan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// scaleOut creates what is missing. coreCount is from before this pass's deletions,
// which may yet fail and so make no room.
func (p *planner) scaleOut(kept []*member, coreCount int, s surge, extras int) {
	missing := max(p.limits.replicas+s.replacements-coreCount, 0)
	predecessors, waiting := p.clearFinished(missing)
	missing -= max(waiting, p.awaitReservations(missing))

	counted := p.active
	if p.Set.Labels[v1alpha1.ExcludePreparingDeleteLabel] == "true" {
		counted = filter(counted, func(m *member) bool { return !m.leaving })
	}
	wanted := min(missing+max(s.extras-extras, 0), p.limits.replicas+p.limits.maxSurge-len(counted))
	// Pods that wait for the update budget do not count, since new pods may be all that can give it.
	unavailable := count(counted, func(m *member) bool {
		released := m.state() == v1alpha1.LifecycleStatePreparingUpdate && !holds(p.hooks.InPlaceUpdate, m.Pod)
		return !m.available && !released && (!m.specified || m.leaving)
	})
	allowed := min(wanted, max(p.limits.scaleUnavailable-unavailable, 0), mostCreations)
	if wanted > 0 && allowed == 0 {
		p.plan.conditions.scaleLimited = fmt.Sprintf("scaleStrategy.maxUnavailable is %d, so no pod is created now", p.limits.scaleUnavailable)
	}
	if allowed <= 0 {
		return
	}

	oldSide := p.oldSide(kept)
	oldMissing := p.limits.partition - count(kept, isOld)
	// Once the template is reverted, a new pod of the abandoned revision would be rescued at once.
	if p.direction != forward || p.current == p.Update {
		oldMissing = 0
	}
	for i := range allowed {
		creation := Creation{Revision: p.Update, Surge: i >= missing}
		if p.Refusal != "" || (i < oldMissing && !creation.Surge && oldSide != nil) {
			creation.Revision = oldSide
		}
		if creation.Revision == nil || (p.Refusal != "" && (creation.Revision == p.Update || creation.Surge)) {
			return
		}
		if i < len(predecessors) {
			creation.FailedPredecessors = predecessors[i]
		}
		p.reuseClaims(&creation, i)
		p.plan.Creations = append(p.plan.Creations, creation)
	}
}

// oldSide is the revision of new pods within the partition, and of all new pods while the
// template is refused: the current one, unless the old pods all run others.
func (p *planner) oldSide(members []*member) *revision.Revision {
	if !p.buildable(p.current) {
		return p.commonestOld(members)
	}
	if slices.ContainsFunc(members, func(m *member) bool { return m.revision == p.current }) {
		return p.current
	}
	return cmp.Or(p.commonestOld(members), p.current)
}

// commonestOld returns the revision that most old pods run, or nil.
func (p *planner) commonestOld(members []*member) (best *revision.Revision) {
	pods := map[*revision.Revision]int{}
	for _, m := range members {
		if m.revision != nil {
			pods[m.revision]++
		}
	}
	for _, r := range p.History {
		if r != p.Update && p.buildable(r) && pods[r] >= max(pods[best], 1) {
			best = r
		}
	}
	return best
}

// buildable reports whether pods can be made from an older revision, which may be nil.
func (p *planner) buildable(r *revision.Revision) bool {
	return r != nil && r.Template != nil && !p.InvalidRevisions.Has(r.Name)
}
