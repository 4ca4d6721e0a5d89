package clonesetplan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Each comparison is negative if a goes before b.

// sortForDeletion puts first the pods that the set misses least.
func (p *planner) sortForDeletion(members []*member) {
	slices.SortFunc(members, leastEstablishedFirst)
	crowding := crowdingByNode(members)
	slices.SortStableFunc(members, func(a, b *member) int {
		return cmp.Or(
			leastStartedFirst(a, b),
			trueFirst(!a.available, !b.available),
			trueFirst(!a.ready, !b.ready),
			cmp.Compare(crowding[b], crowding[a]),
		)
	})
}

// crowdingByNode gives the k pods of a node k−1 … 0, in their order.
func crowdingByNode(members []*member) map[*member]int {
	crowding := make(map[*member]int, len(members))
	perNode := map[string]int{}
	for _, m := range slices.Backward(members) {
		crowding[m] = perNode[m.Spec.NodeName]
		perNode[m.Spec.NodeName]++
	}
	return crowding
}

// sortForUpdate puts first the pods that are already out of service, then those whose nodes have the new images.
func (p *planner) sortForUpdate(members []*member) {
	slices.SortFunc(members, func(a, b *member) int {
		return cmp.Or(
			trueFirst(p.routeOf(a).method != blocked, p.routeOf(b).method != blocked),
			trueFirst(a.updating(), b.updating()),
			leastStartedFirst(a, b),
			trueFirst(!a.ready, !b.ready),
			cmp.Compare(p.clearanceOf(a).state, p.clearanceOf(b).state),
			leastEstablishedFirst(a, b),
		)
	})
}

func leastEstablishedFirst(a, b *member) int {
	if order := cmp.Or(leastStartedFirst(a, b), trueFirst(!a.ready, !b.ready), b.readySince.Compare(a.readySince)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(restarts(b), restarts(a)), youngerFirst(a, b))
}

func leastStartedFirst(a, b *member) int {
	return cmp.Or(trueFirst(a.Spec.NodeName == "", b.Spec.NodeName == ""), cmp.Compare(phaseRank(a), phaseRank(b)))
}

func youngerFirst(a, b *member) int {
	return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func phaseRank(m *member) int {
	switch m.Status.Phase {
	case corev1.PodRunning:
		return 2
	case corev1.PodUnknown:
		return 1
	default:
		return 0
	}
}

func restarts(m *member) (most int32) {
	for i := range m.Status.ContainerStatuses {
		most = max(most, m.Status.ContainerStatuses[i].RestartCount)
	}
	return most
}
