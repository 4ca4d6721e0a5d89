package plan

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// mostSpreadConstraints bounds the work of scale-in, which ranks all pods once for each.
const mostSpreadConstraints = 16

// inDeletionOrder puts first the pods that the set misses least.
func (s *set) inDeletionOrder(pods rollout.Pods) rollout.Pods {
	ordered := slices.SortedFunc(slices.Values(pods), rollout.LeastEstablishedFirst)
	crowding := s.crowding(ordered)
	slices.SortStableFunc(ordered, func(a, b *rollout.Pod) int {
		return cmp.Or(
			rollout.LeastStartedFirst(a, b),
			rollout.TrueFirst(a.IsUnavailable(), b.IsUnavailable()),
			rollout.TrueFirst(!a.IsReady(), !b.IsReady()),
			cmp.Compare(deletionCost(a), deletionCost(b)),
			cmp.Compare(crowding[b], crowding[a]),
		)
	})
	return ordered
}

func deletionCost(pod *rollout.Pod) int64 {
	text, found := pod.Annotations[corev1.PodDeletionCost]
	if !found {
		return 0
	}
	cost, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0
	}
	return cost
}

// crowding scores each pod by how many others share its node, or else its domain of each topology spread constraint.
func (s *set) crowding(pods rollout.Pods) map[*rollout.Pod]float64 {
	scores := make(map[*rollout.Pod]float64, len(pods))
	constraints := s.Spec.Template.Spec.TopologySpreadConstraints
	nodeLabels := s.snapshot.NodeLabels
	if len(constraints) == 0 || nodeLabels == nil {
		addCrowding(scores, pods, func(node string) string { return node })
		return scores
	}
	for _, constraint := range constraints[:min(len(constraints), mostSpreadConstraints)] {
		addCrowding(scores, pods, func(node string) string { return nodeLabels(node)[constraint.TopologyKey] })
	}
	return scores
}

// addCrowding gives three pods of one domain the ranks 3, 2 and 1, in their order, so that deleting by rank thins
// the fullest domain first. A key with more domains weighs more.
func addCrowding(scores map[*rollout.Pod]float64, pods rollout.Pods, domainOf func(node string) string) {
	ranks := make([]int, len(pods))
	podsPerDomain := map[string]int{}
	for i, pod := range slices.Backward(pods) {
		if domain := domainOf(pod.Spec.NodeName); domain != "" {
			podsPerDomain[domain]++
			ranks[i] = podsPerDomain[domain]
		}
	}
	weight := math.Log(float64(len(podsPerDomain) + 2))
	for i, pod := range pods {
		scores[pod] += float64(ranks[i]) * weight
	}
}
