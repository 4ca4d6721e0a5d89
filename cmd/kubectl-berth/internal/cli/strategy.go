package cli

import (
	"strings"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// whyOldPodsStay says what in a strategy keeps pods on their old revision, or "".
func whyOldPodsStay(strategy *v1alpha1.CloneSetUpdateStrategy) string {
	switch {
	case strategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType:
		return "updateStrategy.type is OnDelete, so only new pods get the template"
	case strategy.Paused:
		return "the set is paused, so no update starts"
	case hasPartition(strategy):
		return "the partition of " + strategy.Partition.String() + " stays on old revisions"
	default:
		return ""
	}
}

// hasPartition reports whether the partition is set to something other than 0 or 0%.
func hasPartition(strategy *v1alpha1.CloneSetUpdateStrategy) bool {
	return strategy.Partition != nil && strings.Trim(strategy.Partition.String(), "0%") != ""
}
