package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// scatter spreads the old pods that match each term over the rollout, the most matched term first.
func scatter(old, all rollout.Pods, terms []v1alpha1.UpdateScatterTerm) rollout.Pods {
	matches := make(map[v1alpha1.UpdateScatterTerm]int, len(terms))
	for _, term := range terms {
		matches[term] = old.Count(matcherOf(term))
	}
	mostMatchedFirst := func(a, b v1alpha1.UpdateScatterTerm) int { return cmp.Compare(matches[b], matches[a]) }
	for _, term := range slices.SortedStableFunc(slices.Values(terms), mostMatchedFirst) {
		if matches[term] > 0 {
			old = spread(old, all, matcherOf(term))
		}
	}
	return old
}

func matcherOf(term v1alpha1.UpdateScatterTerm) func(*rollout.Pod) bool {
	return func(pod *rollout.Pod) bool {
		value, found := pod.Labels[term.Key]
		return found && value == term.Value
	}
}

// spread deals the pods out in rounds, and keeps one matching pod for the very end.
//
// Three matching pods (M) and six others (o) give M ooo M ooo M. Once "M o" are updated, the rest should go on as
// oo M ooo M. So when matching pods have become rarer than in the whole set, the rounds keep the whole set's sizes,
// and the others that fill no round go first.
func spread(old, all rollout.Pods, matches func(*rollout.Pod) bool) rollout.Pods {
	matching := old.Filter(matches)
	others := old.Filter(func(pod *rollout.Pod) bool { return !matches(pod) })
	allMatching := all.Count(matches)
	allOthers := len(all) - allMatching
	bothLeft := len(matching) > 0 && len(others) > 0
	if !bothLeft || allMatching < 2 || allOthers < 2 {
		return old
	}
	last := matching[len(matching)-1]
	matching = matching[:len(matching)-1]

	var order rollout.Pods
	deal := func(from rollout.Pods, count int) (rest rollout.Pods) {
		count = min(max(count, 0), len(from))
		order = append(order, from[:count]...)
		return from[count:]
	}

	var matchingPerRound, othersPerRound int
	if rarer := len(matching)*allOthers < (allMatching-1)*len(others); rarer {
		matchingPerRound, othersPerRound = roundSizes(allMatching-1, allOthers)
		rounds := (len(matching) + matchingPerRound - 1) / matchingPerRound
		others = deal(others, len(others)-rounds*othersPerRound)
	} else {
		matchingPerRound, othersPerRound = roundSizes(len(matching), len(others))
	}
	for len(matching)+len(others) > 0 {
		matching = deal(matching, matchingPerRound)
		others = deal(others, othersPerRound)
	}
	return append(order, last)
}

// roundSizes gives the rarer side one pod a round, and the other its share: 2 and 6 give 1 and 3.
func roundSizes(matching, others int) (matchingPerRound, othersPerRound int) {
	rounds := float64(min(matching, others))
	return int(math.Round(float64(matching) / rounds)), int(math.Round(float64(others) / rounds))
}
