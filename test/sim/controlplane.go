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
		w.placePods()
		w.releaseClaims()
	})
}

// placePods schedules the pods that have no node, and deletes those whose node is gone.
func (w *world) placePods() {
	for _, pod := range all[*corev1.Pod](w.store) {
		if pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil {
			w.schedule(pod)
		} else if find[*corev1.Node](w.store, "", pod.Spec.NodeName) == nil {
			w.store.delete(pod, true)
		}
	}
}

// releaseClaims lets a deleted claim go once no scheduled pod uses it.
func (w *world) releaseClaims() {
	for _, claim := range all[*corev1.PersistentVolumeClaim](w.store) {
		usesClaim := func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName != "" && slices.Contains(claimsOf(pod), claim.Name)
		}
		if claim.DeletionTimestamp != nil && !slices.ContainsFunc(all[*corev1.Pod](w.store), usesClaim) {
			edit(w.store, claim, func(next *corev1.PersistentVolumeClaim) { next.Finalizers = nil })
		}
	}
}

func (w *world) collectGarbage() {
	exists := map[types.UID]bool{}
	var dependents []object
	for _, t := range w.store.tables {
		for _, o := range t.objects {
			exists[o.GetUID()] = true
			if len(o.GetOwnerReferences()) > 0 {
				dependents = append(dependents, o)
			}
		}
	}
	ownerExists := func(ref metav1.OwnerReference) bool { return exists[ref.UID] }
	for _, o := range dependents {
		if !slices.ContainsFunc(o.GetOwnerReferences(), ownerExists) {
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
	isDown := func(n *corev1.Node) bool { return w.nodes[n.Name].down }
	candidates := slices.DeleteFunc(all[*corev1.Node](w.store), isDown)
	lacksClaim := slices.ContainsFunc(claimsOf(pod), func(name string) bool {
		claim := find[*corev1.PersistentVolumeClaim](w.store, namespace, name)
		return claim == nil || claim.DeletionTimestamp != nil
	})
	next := pod.DeepCopy()
	scheduled := corev1.PodCondition{
		Type:   corev1.PodScheduled,
		Status: corev1.ConditionFalse,
		Reason: corev1.PodReasonUnschedulable,
	}
	if len(candidates) > 0 && !lacksClaim {
		next.Spec.NodeName = candidates[w.chance.IntN(len(candidates))].Name
		scheduled = corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}
	}
	if !podstate.Is(pod, corev1.PodScheduled, scheduled.Status) {
		podstate.SetCondition(next, scheduled, w.now.Truncate(time.Second))
		w.store.commit(pod, next) // a binding leaves the generation alone
	}
}
