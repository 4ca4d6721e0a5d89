package plan

import (
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (p *planner) delete(m *member, cause string) bool {
	if !p.budget.remove(m) {
		return false
	}
	p.retire(m, Delete, cause)
	return true
}

// retire deletes a pod that the budget has allowed to go, or begins its preDelete hook.
func (p *planner) retire(m *member, verb Verb, cause string) {
	if holds(p.hooks.PreDelete, m.Pod) {
		p.act(m, Action{Verb: Maintain, Upkeep: p.upkeep(m.Pod, v1alpha1.LifecycleStatePreparingDelete), OnlyIfUnchanged: !m.serving})
		return
	}
	fate := fateDelete
	if verb == Recreate && p.handsOnClaims(m) {
		fate = fateKeep
	}
	p.act(m, Action{Verb: verb, Cause: cause, OnlyIfUnchanged: !m.serving && !m.leaving, ClaimMark: p.markClaims(m.Pod, fate, 0)})
}

func (p *planner) handsOnClaims(m *member) bool {
	return p.options.retainClaims && len(p.claims.byID[m.Labels[v1alpha1.InstanceIDLabel]]) > 0
}

// deleteReleased deletes the pods that their preDelete hook has let go.
func (p *planner) deleteReleased(core int) {
	for _, m := range p.active {
		if m.leaving && !holds(p.hooks.PreDelete, m.Pod) {
			verb := Delete
			if replaced := core+p.claims.kept() < p.limits.replicas; replaced && !m.specified && m.Annotations[v1alpha1.SurgeAnnotation] == "" {
				verb, core = Recreate, core+1
			}
			p.retire(m, verb, "its preDelete hook has let it go")
		}
	}
}

// revive keeps the held pods that the set needs after all, and would not delete again at once.
// One in mid-update must finish first, since an obstacle to that may be why it is leaving.
func (p *planner) revive() {
	if marksNotReady(p.hooks.PreDelete) || marksNotReady(p.hooks.InPlaceUpdate) {
		return
	}
	staying := func(m *member) bool { return !m.leaving && !m.specified }
	missing, old := p.limits.replicas-count(p.active, staying), count(p.active, func(m *member) bool { return staying(m) && !m.updated })
	for _, m := range p.active {
		if missing <= 0 || !m.leaving || m.specified || m.updating() || !holds(p.hooks.PreDelete, m.Pod) {
			continue
		}
		due := !m.updated && p.canUpdate() && old >= p.limits.partition
		if (due || p.isStranded(m)) && p.routeOf(m).method == replace {
			continue
		}
		if m.leaving, missing = false, missing-1; !m.updated {
			old++
		}
		p.act(m, Action{Verb: Maintain, Upkeep: p.upkeep(m.Pod, v1alpha1.LifecycleStatePreparingNormal)})
	}
}

func (p *planner) deleteSpecified(specified []*member) {
	p.sortForDeletion(specified)
	for _, m := range specified {
		p.delete(m, "deletion was requested")
	}
}

// scaleIn deletes up to excess pods and returns the others. It takes pods that do not
// serve, then old pods beyond the partition, then new pods, then old ones. The last new
// pod beside old ones is a canary, and goes only if nothing else can.
func (p *planner) scaleIn(core []*member, excess int) (kept []*member) {
	if excess <= 0 {
		return core
	}
	old, updated := filter(core, isOld), filter(core, isUpdated)
	p.sortForDeletion(old)
	p.sortForDeletion(updated)

	var canary []*member
	if last := len(updated) - 1; last >= 0 && len(old) > 0 {
		if p.limits.partition < p.limits.replicas || (updated[last].ready && p.limits.replicas > 1) {
			updated, canary = updated[:last], updated[last:]
		}
	}
	beyondPartition := max(len(old)-p.limits.partition, 0)
	order := slices.Concat(old[:beyondPartition], updated, old[beyondPartition:])
	slices.SortStableFunc(order, func(a, b *member) int { return trueFirst(!a.ready, !b.ready) })

	for _, m := range append(order, canary...) {
		if excess > 0 && !m.hasAction && p.delete(m, "scaling in") {
			excess--
		} else {
			kept = append(kept, m)
		}
	}
	return kept
}

// dropExtras deletes the extras beyond wanted, and those that an abandoned revision keeps
// from serving. It returns the others.
func (p *planner) dropExtras(extras []*member, wanted int) (kept []*member) {
	p.sortForDeletion(extras)
	excess := len(extras) - wanted
	for _, m := range extras {
		if (excess > 0 || (!m.updated && !m.ready)) && !m.hasAction && p.delete(m, "its surge is over") {
			excess--
		} else {
			kept = append(kept, m)
		}
	}
	return kept
}
