package sim

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// syncReplicaSet creates and deletes pods until there are enough. It never looks at what a pod runs.
func (w *world) syncReplicaSet(replicaSet *appsv1.ReplicaSet, template *corev1.PodTemplateSpec) {
	pods := activePods(w.store, replicaSet)
	missing := int(*replicaSet.Spec.Replicas) - len(pods)
	for range missing {
		w.createPod(podOf(replicaSet, "ReplicaSet", template))
	}
	// Pods that are not ready go first, and then the newest.
	slices.Reverse(pods)
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(worth(a), worth(b)) })
	for _, pod := range pods[:max(-missing, 0)] {
		w.store.delete(pod, false)
	}

	counts := w.countPods(replicaSet, replicaSet.Spec.MinReadySeconds)
	edit(w.store, replicaSet, func(next *appsv1.ReplicaSet) {
		next.Status = appsv1.ReplicaSetStatus{
			ObservedGeneration: next.Generation,
			Replicas:           counts.pods,
			ReadyReplicas:      counts.ready,
			AvailableReplicas:  counts.available,
		}
	})
}

func worth(pod *corev1.Pod) int {
	switch {
	case isReady(pod):
		return 2
	case pod.Status.Phase == corev1.PodRunning:
		return 1
	default:
		return 0
	}
}
