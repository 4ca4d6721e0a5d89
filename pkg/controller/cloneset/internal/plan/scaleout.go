package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/berth-project/berth/internal/pod/revision"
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
	working := p.workingRevision(kept)
	trials := p.trialsLeft(kept)
	for i := range allowed {
		creation := Creation{Revision: p.Update, Surge: i >= missing}
		switch {
		case p.Refusal != "":
			creation.Revision = cmp.Or(working, oldSide)
		case creation.Surge:
		case i < oldMissing && oldSide != nil:
			creation.Revision = oldSide
		case trials <= 0 && working != nil:
			creation.Revision = working
		default:
			trials--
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

// trialsLeft is how many more pods may be created from the update revision. While that is known or
// feared not to run, the others come from a revision that works, and are updated later like any old pod.
func (p *planner) trialsLeft(kept []*member) int {
	// After a revert, a new pod of the abandoned revision would be rescued at once.
	if !p.canUpdate() || p.direction != forward || p.current == p.Update {
		return math.MaxInt
	}
	if p.findImageHold(kept).witness != nil {
		return 0
	}
	updated := filter(kept, isUpdated)
	failing := slices.ContainsFunc(updated, func(m *member) bool { return containerFault(m.Pod) != "" })
	if !failing || slices.ContainsFunc(updated, isReady) {
		return math.MaxInt
	}
	// The rollout may fill its budget with failing pods. Were it denied one, it would replace old pods without end.
	return p.limits.wave() - len(updated)
}

// workingRevision returns the old revision that is likeliest to give a pod that runs, or nil.
func (p *planner) workingRevision(members []*member) *revision.Revision {
	ready := filter(members, func(m *member) bool { return m.ready && !m.updated })
	if p.buildable(p.current) && slices.ContainsFunc(ready, func(m *member) bool { return m.revision == p.current }) {
		return p.current
	}
	if r := p.commonestOld(ready); r != nil {
		return r
	}
	if r := p.History.Named(p.Set.Status.LastAvailableRevision); r != p.Update && p.buildable(r) {
		return r
	}
	return nil
}

func isReady(m *member) bool { return m.ready }

// oldSide is the revision of new pods within the partition: the stable one, unless the old pods all run others.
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
