package promise

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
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
	views := views{}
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

		if v := views.of(change.Object); v != nil {
			change.Seen = max(old, v.seen)
			v.observe(*change)
		}
	}
	return changes
}

// views holds the view of each workload, also under the UIDs of its ReplicaSets.
type views map[types.UID]*view

// of returns the view of a workload, or of the one that an object belongs to; or nil.
func (all views) of(object metav1.Object) *view {
	var owners *view
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		owners = all[ref.UID]
	}
	switch object.(type) {
	case *v1alpha1.CloneSet, *appsv1.Deployment, *appsv1.StatefulSet, *appsv1.DaemonSet:
		if all[object.GetUID()] == nil {
			all[object.GetUID()] = &view{pods: map[types.UID]*corev1.Pod{}, tallies: []tally{{}}}
		}
		return all[object.GetUID()]
	case *appsv1.ReplicaSet:
		all[object.GetUID()] = owners
	}
	return owners
}

func (v *view) observe(change Change) {
	switch object := change.Object.(type) {
	case *v1alpha1.CloneSet:
		v.observeStatus(&object.Status)
	case *berthv1alpha1.RolloutState:
		// It ends a sync, as a status does. Its counts may leave out pods, so they show no more than that.
		v.seen = max(v.seen, v.written)
	case *corev1.Pod:
		if !ofBuiltInKind(object) {
			v.observePod(change, object)
		} else if change.ByBerth {
			v.written = change.Version
		}
	}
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
