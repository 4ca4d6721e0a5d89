package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const defaultHistoryLimit = 10

// obsoleteRevisions returns the oldest of the revisions that nothing uses, beyond the history limit.
func obsoleteRevisions(set *set, goal *rollout.Goal, pods pods, creations []Creation) []*revision.Revision {
	revisions := set.revisions()
	inUse := sets.New(revisions.Stable, revisions.Template, goal.Target, goal.Stable)
	if set.options.autoRollback {
		inUse.Insert(revisions.LastAvailable)
	}
	for _, pod := range pods.active {
		inUse.Insert(pod.Revision)
		if pod.Updating() && pod.Progress.From != "" {
			inUse.Insert(revisions.History.Named(pod.Progress.From))
		}
	}
	for _, creation := range creations {
		inUse.Insert(creation.Revision)
	}
	unused := slices.DeleteFunc(slices.Clone(revisions.History), inUse.Has)
	limit := max(int(ptr.Deref(set.Spec.RevisionHistoryLimit, defaultHistoryLimit)), 0)
	return unused[:max(len(unused)-limit, 0)]
}

// remainingPodsToDelete drops the names of pods that are gone.
func remainingPodsToDelete(set *set, pods pods) []string {
	names := set.Spec.ScaleStrategy.PodsToDelete
	// Writing a spec that could not be read in full is not worth the risk.
	if len(names) == 0 || set.Spec.DecodeError != "" {
		return names
	}
	active := sets.New[string]()
	for _, pod := range pods.active {
		active.Insert(pod.Name)
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !active.Has(name) })
}
