package rollout

import (
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Counts are a workload's active pods, as its status gives them.
type Counts struct {
	Replicas, Ready, Available              int32
	Updated, UpdatedReady, UpdatedAvailable int32
}

// CountPods counts against the template's revision, which may be nil, also during a rollback.
func CountPods(active Pods, template *revision.Revision) Counts {
	updated := active.Filter(func(pod *Pod) bool {
		return template != nil && pod.Revision == template && pod.Edit == ""
	})
	atLeast := func(health Health, pods Pods) int32 {
		return int32(pods.Count(func(pod *Pod) bool { return pod.Health >= health }))
	}
	return Counts{
		Replicas:         int32(len(active)),
		Ready:            atLeast(Serving, active), // a pod that is updated in service counts
		Available:        atLeast(Available, active),
		Updated:          int32(len(updated)),
		UpdatedReady:     atLeast(Ready, updated),
		UpdatedAvailable: atLeast(Available, updated),
	}
}

// ProgressedSince reports whether the workload has come closer to its spec since the stored counts.
func (c Counts) ProgressedSince(stored Counts, active Pods, desired int) bool {
	switch {
	case c.UpdatedAvailable > stored.UpdatedAvailable:
		return true
	case c.Updated > stored.Updated:
		// Pods that are evicted and replaced over and over get the workload nowhere.
		return !active.Any(func(pod *Pod) bool {
			return pod.IsUnavailable() && pod.Annotations[v1alpha1.FailedPredecessorsAnnotation] != ""
		})
	case c.Replicas-c.Updated < stored.Replicas-stored.Updated:
		return true
	case c.UpdatedAvailable < c.Updated && c.Updated < c.Replicas:
		// While the workload waits for an updated pod, old ones that come and go must not put off a rollback.
		return false
	default:
		scaledIn := c.Replicas < stored.Replicas && int(stored.Replicas) > desired
		return scaledIn || c.Available > stored.Available
	}
}

// Commonest names the revision with the most pods, or returns "" if there is none. The least name wins a tie.
func Commonest(podsByRevision map[string]int) (commonest string) {
	for _, name := range slices.Sorted(maps.Keys(podsByRevision)) {
		if podsByRevision[name] > podsByRevision[commonest] {
			commonest = name
		}
	}
	return commonest
}
