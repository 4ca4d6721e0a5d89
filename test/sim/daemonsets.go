package sim

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// syncDaemonSet keeps one pod on every node.
func (w *world) syncDaemonSet(set *appsv1.DaemonSet) {
	update := w.ensureRevision(set, "DaemonSet", &set.Spec.Template, appsv1.DefaultDaemonSetUniqueLabelKey)
	hash := update.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
	nodes := all[*corev1.Node](w.store)
	for _, node := range nodes {
		w.staffNode(set, node.Name, hash)
	}
	pods := activePods(w.store, set)
	if set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType && len(pods) == len(nodes) {
		w.replaceOne(pods, hash, set.Spec.MinReadySeconds)
	}

	counts := w.countPods(set, set.Spec.MinReadySeconds)
	edit(w.store, set, func(next *appsv1.DaemonSet) {
		next.Status = appsv1.DaemonSetStatus{
			ObservedGeneration:     next.Generation,
			DesiredNumberScheduled: int32(len(nodes)),
			CurrentNumberScheduled: counts.pods,
			NumberReady:            counts.ready,
			NumberAvailable:        counts.available,
			UpdatedNumberScheduled: countOn(activePods(w.store, set), hash),
		}
	})
	w.pruneRevisions(set, *set.Spec.RevisionHistoryLimit, update.Name)
}

// staffNode deletes the node's pod if it has ended, and creates one when the last is gone.
func (w *world) staffNode(set *appsv1.DaemonSet, node, hash string) {
	pods := ownedBy[*corev1.Pod](w.store, set)
	i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
	if i >= 0 {
		if podstate.Finished(pods[i]) {
			w.store.delete(pods[i], false)
		}
		return
	}
	pod := podOf(set, "DaemonSet", &set.Spec.Template)
	pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] = hash
	pod.Spec.NodeName = node
	w.createPod(pod)
}
