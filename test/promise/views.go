package promise

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// longestSync is how long before a write Berth may have planned it.
const longestSync = 2 * time.Second

// view works out how much of one set's pods Berth must have seen, from its own writes. A
// real cluster does not show Berth's cache, and a guess from the clock would fail on a busy machine.
type view struct {
	seen   int64
	status v1alpha1.CloneSetStatus
	pods   map[types.UID]*corev1.Pod
	// written is the version of Berth's latest write to one of the pods.
	written int64
	// tallies are the counts that the pods have had since seen, oldest first.
	tallies []tally
}

// tally is what a status would say of the pods at one version.
type tally struct {
	version     int64
	pods, ready int32
}

// withViews returns the changes with Seen, SetSeen, PullsSeen and PlannedAt filled in.
// Berth is taken to know everything up to listedAt.
func withViews(changes []Change, listedAt int64) []Change {
	changes = slices.Clone(changes)
	views := map[types.UID]*view{}
	// old is the latest version that even a lagging cache holds, and next the index of the change after it.
	old := listedAt
	next := 0
	for i := range changes {
		change := &changes[i]
		for next < i && change.At.Sub(changes[next].At) > longestLag {
			old = max(old, changes[next].Version)
			next++
		}
		change.Seen = old
		change.SetSeen = old
		change.PullsSeen = old
		change.PlannedAt = change.At.Add(-longestSync)

		switch object := change.Object.(type) {
		case *v1alpha1.CloneSet:
			if views[object.UID] == nil {
				views[object.UID] = &view{pods: map[types.UID]*corev1.Pod{}, tallies: []tally{{}}}
			}
			change.Seen = max(old, views[object.UID].seen)
			views[object.UID].observeStatus(&object.Status)
		case *corev1.Pod:
			ref := metav1.GetControllerOfNoCopy(object)
			if ref != nil && views[ref.UID] != nil {
				change.Seen = max(old, views[ref.UID].seen)
				views[ref.UID].observePod(*change, object)
			}
		}
	}
	return changes
}

func (v *view) observePod(change Change, pod *corev1.Pod) {
	// Only Berth creates the pods, and moves their gate and their state.
	before := v.pods[pod.UID]
	if before == nil || gateOpen(before) != gateOpen(pod) || state(before) != state(pod) {
		v.written = change.Version
	}
	keep(v.pods, pod.UID, pod, change.Gone)

	t := tally{version: change.Version}
	for _, pod := range v.pods {
		if alive(pod) {
			t.pods++
		}
		if routed(pod) && !drainedByBerth(pod) {
			t.ready++
		}
	}
	v.tallies = append(v.tallies, t)
}

// observeStatus draws two conclusions from a new status. Berth has seen the pods at least
// up to the first version that fits its counts. And the status ends a sync, while the next
// one waits for the cache to hold that sync's writes.
func (v *view) observeStatus(status *v1alpha1.CloneSetStatus) {
	if equality.Semantic.DeepEqual(&v.status, status) {
		return
	}
	v.status = *status
	fits := slices.IndexFunc(v.tallies, func(t tally) bool {
		return t.pods == status.Replicas && t.ready == status.ReadyReplicas
	})
	if fits >= 0 {
		v.seen = max(v.seen, v.tallies[fits].version)
	}
	v.seen = max(v.seen, v.written)
	for len(v.tallies) > 1 && v.tallies[1].version <= v.seen {
		v.tallies = v.tallies[1:]
	}
}
