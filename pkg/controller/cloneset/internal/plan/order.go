package plan

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// mostSpreadConstraints bounds the work of scale-in, which ranks all pods once for each.
const mostSpreadConstraints = 16

// Each comparison is negative if a goes before b.

// sortForDeletion puts first the pods that the set misses least.
func (p *planner) sortForDeletion(members []*member) {
	slices.SortFunc(members, leastEstablishedFirst)
	crowding := p.crowding(members)
	slices.SortStableFunc(members, func(a, b *member) int {
		return cmp.Or(
			leastStartedFirst(a, b),
			trueFirst(!a.available, !b.available),
			trueFirst(!a.ready, !b.ready),
			cmp.Compare(deletionCost(a), deletionCost(b)),
			cmp.Compare(crowding[b], crowding[a]),
		)
	})
}

func deletionCost(m *member) int64 {
	if text, found := m.Annotations[corev1.PodDeletionCost]; found {
		if cost, err := strconv.ParseInt(text, 10, 32); err == nil {
			return cost
		}
	}
	return 0
}

// crowding gives the k pods of a node k … 1, in their order. With topology spread
// constraints it does so for each one's domains instead, and a key with more domains weighs more.
func (p *planner) crowding(members []*member) map[*member]float64 {
	crowding := make(map[*member]float64, len(members))
	rank := func(domainOf func(*member) string) {
		ranks, perDomain := make([]int, len(members)), map[string]int{}
		for i, m := range slices.Backward(members) {
			if domain := domainOf(m); domain != "" {
				perDomain[domain]++
				ranks[i] = perDomain[domain]
			}
		}
		for i, m := range members {
			crowding[m] += float64(ranks[i]) * math.Log(float64(len(perDomain)+2))
		}
	}
	constraints := p.Set.Spec.Template.Spec.TopologySpreadConstraints
	if len(constraints) == 0 || p.NodeLabels == nil {
		rank(func(m *member) string { return m.Spec.NodeName })
		return crowding
	}
	for _, constraint := range constraints[:min(len(constraints), mostSpreadConstraints)] {
		rank(func(m *member) string { return p.NodeLabels(m.Spec.NodeName)[constraint.TopologyKey] })
	}
	return crowding
}

// inUpdateOrder puts first the pods that an update has begun on, then follows the user's
// priority and scatter. Where those leave a choice, it takes the pods that do not serve, then
// the canaries of a superseded revision, then those whose nodes have the new images.
func (p *planner) inUpdateOrder(old, core []*member) []*member {
	slices.SortFunc(old, func(a, b *member) int {
		order := cmp.Or(
			leastStartedFirst(a, b),
			trueFirst(!a.ready, !b.ready),
			trueFirst(a.revision != p.current, b.revision != p.current),
			cmp.Compare(p.clearanceOf(a).state, p.clearanceOf(b).state),
		)
		if order != 0 {
			return order
		}
		return leastEstablishedFirst(a, b)
	})
	sortByPriority(old, p.Set.Spec.UpdateStrategy.PriorityStrategy)
	old = scatter(old, core, p.Set.Spec.UpdateStrategy.ScatterStrategy)
	slices.SortStableFunc(old, func(a, b *member) int {
		return cmp.Or(
			trueFirst(p.direction == retreating && a.revision == p.template, p.direction == retreating && b.revision == p.template),
			trueFirst(p.routeOf(a).method != blocked, p.routeOf(b).method != blocked),
			trueFirst(a.charged(), b.charged()),
		)
	})
	return old
}

func leastEstablishedFirst(a, b *member) int {
	if order := cmp.Or(leastStartedFirst(a, b), trueFirst(!a.ready, !b.ready), b.readySince.Compare(a.readySince)); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(restarts(b), restarts(a)), youngerFirst(a, b))
}

func leastStartedFirst(a, b *member) int { return cmp.Compare(a.started, b.started) }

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

// startRank orders pods by whether they are scheduled, and then by phase.
func startRank(pod *corev1.Pod) int {
	rank := 1 + slices.Index([]corev1.PodPhase{corev1.PodUnknown, corev1.PodRunning}, pod.Status.Phase)
	if pod.Spec.NodeName != "" {
		rank += 3
	}
	return rank
}

func restarts(m *member) (most int32) {
	for i := range m.Status.ContainerStatuses {
		most = max(most, m.Status.ContainerStatuses[i].RestartCount)
	}
	return most
}
