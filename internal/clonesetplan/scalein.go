package clonesetplan

import "slices"

func (p *planner) delete(m *member, cause string) bool {
	if !p.budget.remove(m) {
		return false
	}
	p.act(m, Action{Verb: Delete, Cause: cause, OnlyIfUnchanged: !m.ready})
	return true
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
		if excess > 0 && p.delete(m, "scaling in") {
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
		if (excess > 0 || (!m.updated && !m.ready)) && p.delete(m, "its surge is over") {
			excess--
		} else {
			kept = append(kept, m)
		}
	}
	return kept
}
