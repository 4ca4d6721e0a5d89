package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/pod/podstate"
)

const claimProtection = "kubernetes.io/pvc-protection"

// sweepSoon stands for the scheduler, the garbage collectors and claim protection.
func (w *world) sweepSoon() {
	if w.sweepDue {
		return
	}
	w.sweepDue = true
	w.after(w.upTo(60*time.Millisecond), func() {
		w.sweepDue = false
		w.collectGarbage()
		for _, pod := range all[*corev1.Pod](w.store) {
			if pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
				w.schedule(pod)
			} else if find[*corev1.Node](w.store, "", pod.Spec.NodeName) == nil {
				w.store.delete(pod, true)
			}
		}
		for _, claim := range all[*corev1.PersistentVolumeClaim](w.store) {
			if claim.DeletionTimestamp != nil && !slices.ContainsFunc(all[*corev1.Pod](w.store), func(pod *corev1.Pod) bool {
				return pod.Spec.NodeName != "" && slices.Contains(claimsOf(pod), claim.Name)
			}) {
				edit(w.store, claim, func(next *corev1.PersistentVolumeClaim) { next.Finalizers = nil })
			}
		}
	})
}

func (w *world) collectGarbage() {
	exists, dependents := map[types.UID]bool{}, []object(nil)
	for _, t := range w.store.tables {
		for _, o := range t.objects {
			if exists[o.GetUID()] = true; len(o.GetOwnerReferences()) > 0 {
				dependents = append(dependents, o)
			}
		}
	}
	for _, o := range dependents {
		if !slices.ContainsFunc(o.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return exists[ref.UID] }) {
			w.store.delete(o, false)
		}
	}
}

func claimsOf(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

func (w *world) schedule(pod *corev1.Pod) {
	candidates := slices.DeleteFunc(all[*corev1.Node](w.store), func(n *corev1.Node) bool { return w.nodes[n.Name].down })
	lacksClaim := slices.ContainsFunc(claimsOf(pod), func(name string) bool {
		claim := find[*corev1.PersistentVolumeClaim](w.store, namespace, name)
		return claim == nil || claim.DeletionTimestamp != nil
	})
	next := pod.DeepCopy()
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
	if len(candidates) > 0 && !lacksClaim {
		next.Spec.NodeName, scheduled.Status, scheduled.Reason = candidates[w.chance.IntN(len(candidates))].Name, corev1.ConditionTrue, ""
	}
	if !podstate.Is(pod, corev1.PodScheduled, scheduled.Status) {
		podstate.SetCondition(next, scheduled, w.now.Truncate(time.Second))
		w.store.commit(pod, next) // a binding leaves the generation alone
	}
}
