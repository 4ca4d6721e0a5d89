package plan

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// sortByPriority is stable.
func sortByPriority(members []*member, strategy *v1alpha1.UpdatePriorityStrategy) {
	if strategy == nil {
		return
	}
	// Lower ranks go first.
	ranks := make(map[*member][2]int64, len(members))
	for _, term := range strategy.WeightPriority {
		selector, _ := metav1.LabelSelectorAsSelector(&term.MatchSelector) // Validate has seen it
		for _, m := range members {
			if selector.Matches(labels.Set(m.Labels)) {
				ranks[m] = [2]int64{ranks[m][0] - int64(term.Weight)}
			}
		}
	}
	if len(strategy.OrderPriority) > 0 {
		for _, m := range members {
			ranks[m] = orderRank(m, strategy.OrderPriority)
		}
	}
	slices.SortStableFunc(members, func(a, b *member) int {
		return cmp.Or(cmp.Compare(ranks[a][0], ranks[b][0]), cmp.Compare(ranks[a][1], ranks[b][1]))
	})
}

// orderRank is the first key that the pod has, then the number at the end of its value. A pod with none goes last.
func orderRank(m *member, terms []v1alpha1.UpdatePriorityOrderTerm) [2]int64 {
	for i, term := range terms {
		if value, found := m.Labels[term.OrderedKey]; found {
			number, _ := strconv.ParseInt(value[len(strings.TrimRight(value, "0123456789")):], 10, 64)
			return [2]int64{int64(i), -number}
		}
	}
	return [2]int64{int64(len(terms))}
}

// scatter spreads the candidates that match each term, the most matched term first.
func scatter(candidates, all []*member, terms []v1alpha1.UpdateScatterTerm) []*member {
	matcher := func(term v1alpha1.UpdateScatterTerm) func(*member) bool {
		return func(m *member) bool {
			value, found := m.Labels[term.Key]
			return found && value == term.Value
		}
	}
	matches := make(map[v1alpha1.UpdateScatterTerm]int, len(terms))
	for _, term := range terms {
		matches[term] = count(candidates, matcher(term))
	}
	mostMatchedFirst := func(a, b v1alpha1.UpdateScatterTerm) int { return cmp.Compare(matches[b], matches[a]) }
	for _, term := range slices.SortedStableFunc(slices.Values(terms), mostMatchedFirst) {
		if matches[term] > 0 {
			candidates = spread(candidates, all, matcher(term))
		}
	}
	return candidates
}

// spread deals the pods out in rounds, and keeps one matching pod for the very end. Late in
// a rollout it takes the round sizes of the whole set, so that the pattern carries on.
func spread(candidates, all []*member, matches func(*member) bool) []*member {
	matching, others := filter(candidates, matches), filter(candidates, func(m *member) bool { return !matches(m) })
	allMatching := count(all, matches)
	allOthers := len(all) - allMatching
	if len(matching) == 0 || len(others) == 0 || allMatching < 2 || allOthers < 2 {
		return candidates
	}
	last := matching[len(matching)-1]
	matching = matching[:len(matching)-1]

	var order []*member
	deal := func(from *[]*member, n int) {
		n = min(max(n, 0), len(*from))
		order, *from = append(order, (*from)[:n]...), (*from)[n:]
	}
	m, u := len(matching), len(others)
	sparser := m*allOthers < (allMatching-1)*u
	if sparser {
		m, u = allMatching-1, allOthers
	}
	rounds := float64(min(m, u))
	perRound, othersPerRound := int(math.Round(float64(m)/rounds)), int(math.Round(float64(u)/rounds))
	if sparser {
		deal(&others, len(others)-(len(matching)+perRound-1)/perRound*othersPerRound)
	}
	for len(matching)+len(others) > 0 {
		deal(&matching, perRound)
		deal(&others, othersPerRound)
	}
	return append(order, last)
}
