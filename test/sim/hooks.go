package sim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// The hooks' marks: two labels and a finalizer.
const (
	normalMark = "hooks.example/registered"
	updateMark = "hooks.example/hold-update"
	deleteMark = "hooks.example/hold-delete"
)

// wakeHooks is a user's controller, which answers each state after a delay.
func (w *world) wakeHooks(pod *corev1.Pod) {
	load := w.workloads[pod.UID]
	if load.hooksDue || load.hooksMuted || w.hookAnswer(pod) == nil {
		return
	}
	load.hooksDue = true
	w.after(w.upTo(w.hookDelay), func() {
		load.hooksDue = false
		if pod := w.current(pod); pod != nil && !load.hooksMuted && w.hookAnswer(pod) != nil {
			edit(w.store, pod, w.hookAnswer(pod))
		}
	})
}

// unanswered is promise.Cluster.Unanswered.
func (w *world) unanswered(pod *corev1.Pod) bool {
	return w.workloads[pod.UID].hooksMuted && w.hookAnswer(pod) != nil
}

// hookAnswer returns the next change to the pod's marks, or nil.
func (w *world) hookAnswer(pod *corev1.Pod) func(*corev1.Pod) {
	hooks := &v1alpha1.Lifecycle{}
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		if set := find[*v1alpha1.CloneSet](w.store, namespace, ref.Name); set != nil && set.Spec.Lifecycle != nil {
			hooks = set.Spec.Lifecycle
		}
	}
	state := v1alpha1.LifecycleState(pod.Labels[v1alpha1.LifecycleStateLabel])
	leaving := pod.DeletionTimestamp != nil || state == v1alpha1.LifecycleStatePreparingDelete
	held := slices.Contains(pod.Finalizers, deleteMark)
	updating := state == v1alpha1.LifecycleStatePreparingUpdate || state == v1alpha1.LifecycleStateUpdating
	switch {
	case leaving && held:
		return func(pod *corev1.Pod) { pod.Finalizers = nil }
	case leaving:
		return nil
	case hooks.PreDelete != nil && !held:
		return func(pod *corev1.Pod) { pod.Finalizers = []string{deleteMark} }
	case hooks.PreNormal != nil && pod.Labels[normalMark] == "":
		return func(pod *corev1.Pod) { pod.Labels[normalMark] = "true" }
	case state == v1alpha1.LifecycleStatePreparingUpdate && pod.Labels[updateMark] != "":
		return func(pod *corev1.Pod) { delete(pod.Labels, updateMark) }
	case hooks.InPlaceUpdate != nil && pod.Labels[updateMark] == "" && !updating:
		return func(pod *corev1.Pod) { pod.Labels[updateMark] = "true" }
	default:
		return nil
	}
}
