package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// priority puts a pod of a lower term first, and within a term one of a higher score.
type priority struct {
	term  int
	score int64
}

// byPriority keeps the order of pods that tie.
func byPriority(pods rollout.Pods, strategy *v1alpha1.UpdatePriorityStrategy) rollout.Pods {
	if strategy == nil {
		return pods
	}
	priorities := weightPriorities(pods, strategy.WeightPriority)
	if len(strategy.OrderPriority) > 0 {
		for _, pod := range pods {
			priorities[pod] = orderPriority(pod, strategy.OrderPriority)
		}
	}
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *rollout.Pod) int {
		first, second := priorities[a], priorities[b]
		return cmp.Or(cmp.Compare(first.term, second.term), cmp.Compare(second.score, first.score))
	})
}

// weightPriorities adds up the weights of the terms that each pod matches.
func weightPriorities(pods rollout.Pods, terms []v1alpha1.UpdatePriorityWeightTerm) map[*rollout.Pod]priority {
	priorities := make(map[*rollout.Pod]priority, len(pods))
	for _, term := range terms {
		selector, _ := metav1.LabelSelectorAsSelector(&term.MatchSelector) // Validate has seen it
		for _, pod := range pods {
			if selector.Matches(labels.Set(pod.Labels)) {
				priorities[pod] = priority{score: priorities[pod].score + int64(term.Weight)}
			}
		}
	}
	return priorities
}

// orderPriority is the first key that the pod has, and the number at the end of its value: 10 for "zone-10".
// A pod with none of the keys goes last.
func orderPriority(pod *rollout.Pod, terms []v1alpha1.UpdatePriorityOrderTerm) priority {
	for i, term := range terms {
		if value, found := pod.Labels[term.OrderedKey]; found {
			digits := value[len(strings.TrimRight(value, "0123456789")):]
			number, _ := strconv.ParseInt(digits, 10, 64) // 0 if there are none
			return priority{term: i, score: number}
		}
	}
	return priority{term: len(terms)}
}
