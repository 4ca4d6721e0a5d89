package sim

import (
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
)

// syncStatefulSet makes every new pod from the update revision. As before Kubernetes 1.37, it moves currentRevision
// only at the end of a rolling update of its own.
func (w *world) syncStatefulSet(set *appsv1.StatefulSet) {
	update := w.ensureRevision(set, "StatefulSet", &set.Spec.Template, revision.HashLabel).Name
	settled := w.scaleStatefulSet(set, update)
	rolls := set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType
	if settled && rolls {
		w.replaceOne(activePods(w.store, set), update, set.Spec.MinReadySeconds)
	}

	counts := w.countPods(set, set.Spec.MinReadySeconds)
	updated := countOn(activePods(w.store, set), update)
	current := set.Status.CurrentRevision
	if current == "" || (rolls && updated == counts.pods && counts.ready == counts.pods) {
		current = update
	}
	edit(w.store, set, func(next *appsv1.StatefulSet) {
		next.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: next.Generation,
			Replicas:           int32(len(ownedBy[*corev1.Pod](w.store, set))),
			ReadyReplicas:      counts.ready,
			AvailableReplicas:  counts.available,
			CurrentReplicas:    countOn(activePods(w.store, set), current),
			UpdatedReplicas:    updated,
			CurrentRevision:    current,
			UpdateRevision:     update,
		}
	})
	w.pruneRevisions(set, *set.Spec.RevisionHistoryLimit, current, update)
}

// scaleStatefulSet reports whether it has neither acted nor had to wait. OrderedReady takes one step at a time, and
// only behind pods that are available.
func (w *world) scaleStatefulSet(set *appsv1.StatefulSet, update string) (settled bool) {
	ordered := set.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement
	settled = true
	for ordinal := range int(*set.Spec.Replicas) {
		pod := find[*corev1.Pod](w.store, namespace, fmt.Sprint(set.Name, "-", ordinal))
		if pod == nil {
			w.createPod(w.statefulPod(set, ordinal, update))
		} else if podstate.Finished(pod) {
			w.store.delete(pod, false)
		}
		settled = settled && pod != nil && w.isAvailable(pod, set.Spec.MinReadySeconds)
		if ordered && !settled {
			return false
		}
	}

	surplus := slices.DeleteFunc(ownedBy[*corev1.Pod](w.store, set), func(pod *corev1.Pod) bool {
		return ordinalOf(pod) < int(*set.Spec.Replicas)
	})
	slices.SortFunc(surplus, func(a, b *corev1.Pod) int { return ordinalOf(b) - ordinalOf(a) })
	for _, pod := range surplus {
		w.store.delete(pod, false)
		if ordered {
			break
		}
	}
	return settled && len(surplus) == 0
}

func ordinalOf(pod *corev1.Pod) int { return number(pod.Labels[appsv1.PodIndexLabel]) }

// statefulPod also creates the pod's claims.
func (w *world) statefulPod(set *appsv1.StatefulSet, ordinal int, update string) *corev1.Pod {
	pod := podOf(set, "StatefulSet", &set.Spec.Template)
	pod.Name = fmt.Sprint(set.Name, "-", ordinal)
	pod.Labels[appsv1.ControllerRevisionHashLabelKey] = update
	pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
	pod.Labels[appsv1.PodIndexLabel] = strconv.Itoa(ordinal)
	pod.Spec.Hostname = pod.Name
	for _, template := range set.Spec.VolumeClaimTemplates {
		name := template.Name + "-" + pod.Name
		if find[*corev1.PersistentVolumeClaim](w.store, namespace, name) == nil {
			add(w.store, &corev1.PersistentVolumeClaim{ObjectMeta: named(name)})
		}
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: source})
	}
	return pod
}
