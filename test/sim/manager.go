package sim

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// manager stands for kube-controller-manager's controllers of the built-in kinds.
type manager struct {
	// reaction is the longest that a change waits for its sync.
	reaction time.Duration
	due      map[types.UID]bool
}

// wakeManager queues the objects that a change concerns.
func (w *world) wakeManager(changed object) {
	w.queueForManager(changed)
	if _, isNode := changed.(*corev1.Node); isNode {
		for _, daemonSet := range all[*appsv1.DaemonSet](w.store) {
			w.queueForManager(daemonSet)
		}
	}
	ref := metav1.GetControllerOfNoCopy(changed)
	if ref == nil || ref.APIVersion != appsv1.SchemeGroupVersion.String() {
		return
	}
	if owner := w.store.withUID(ref.UID); owner != nil {
		w.wakeManager(owner)
	}
}

func (w *world) queueForManager(queued object) {
	var sync func(stored object)
	switch queued := queued.(type) {
	case *appsv1.Deployment:
		sync = func(stored object) { w.syncDeployment(stored.(*appsv1.Deployment)) }
	case *appsv1.ReplicaSet:
		// Its controller's cache lags, so a pod can still get the template that was there when the sync was queued.
		sync = func(stored object) { w.syncReplicaSet(stored.(*appsv1.ReplicaSet), &queued.Spec.Template) }
	case *appsv1.StatefulSet:
		sync = func(stored object) { w.syncStatefulSet(stored.(*appsv1.StatefulSet)) }
	case *appsv1.DaemonSet:
		sync = func(stored object) { w.syncDaemonSet(stored.(*appsv1.DaemonSet)) }
	}
	uid := queued.GetUID()
	if sync == nil || w.manager.due[uid] {
		return
	}
	w.manager.due[uid] = true
	w.after(w.upTo(w.manager.reaction), func() {
		delete(w.manager.due, uid)
		if stored := w.store.withUID(uid); stored != nil {
			sync(stored)
		}
	})
}

// ownedBy returns the objects that an owner controls, oldest first.
func ownedBy[T object](s *store, owner object) []T {
	return slices.DeleteFunc(all[T](s), func(o T) bool { return !metav1.IsControlledBy(o, owner) })
}

// activePods leaves out the pods that are terminating or have ended.
func activePods(s *store, owner object) []*corev1.Pod {
	isInactive := func(pod *corev1.Pod) bool { return !podstate.Active(pod) }
	return slices.DeleteFunc(ownedBy[*corev1.Pod](s, owner), isInactive)
}

// dependentOf returns the metadata of an object that a built-in kind controls.
func dependentOf(owner object, kind, name string, labels map[string]string) metav1.ObjectMeta {
	meta := named(name)
	meta.Labels = maps.Clone(labels)
	ref := metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))
	meta.OwnerReferences = []metav1.OwnerReference{*ref}
	return meta
}

// podOf returns a pod that is yet to get its name.
func podOf(owner object, kind string, template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: dependentOf(owner, kind, "", template.Labels), Spec: *template.Spec.DeepCopy()}
	pod.GenerateName = owner.GetName() + "-"
	pod.Annotations = maps.Clone(template.Annotations)
	return pod
}

// createPod does nothing if admission refuses the pod.
func (w *world) createPod(pod *corev1.Pod) {
	if refusal := w.store.admit(pod); refusal == nil {
		add(w.store, pod)
	}
}

func isReady(pod *corev1.Pod) bool {
	return podstate.Active(pod) && podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
}

// untilAvailable returns how much longer a ready pod must stay so.
func (w *world) untilAvailable(pod *corev1.Pod, minReadySeconds int32) time.Duration {
	readyFor := w.Since(podstate.Condition(pod, corev1.PodReady).LastTransitionTime.Time)
	return time.Duration(minReadySeconds)*time.Second - readyFor
}

func (w *world) isAvailable(pod *corev1.Pod, minReadySeconds int32) bool {
	return isReady(pod) && w.untilAvailable(pod, minReadySeconds) <= 0
}

// podCounts are what the statuses of all kinds have.
type podCounts struct{ pods, ready, available int32 }

// countPods also queues the owner for when the next of its pods becomes available.
func (w *world) countPods(owner object, minReadySeconds int32) (counts podCounts) {
	var waits []time.Duration
	for _, pod := range activePods(w.store, owner) {
		counts.pods++
		if !isReady(pod) {
			continue
		}
		counts.ready++
		if wait := w.untilAvailable(pod, minReadySeconds); wait > 0 {
			waits = append(waits, wait)
		} else {
			counts.available++
		}
	}
	if len(waits) > 0 {
		w.after(slices.Min(waits), func() { w.queueForManager(owner) })
	}
	return counts
}

// hashOf names a template, and differently after each clash of names.
func hashOf(template *corev1.PodTemplateSpec, collisions int32) string {
	digest := fnv.New32a()
	_, _ = fmt.Fprint(digest, string(encoded(template)), collisions)
	return fmt.Sprintf("%08x", digest.Sum32())
}

func encoded(template *corev1.PodTemplateSpec) []byte {
	data, err := json.Marshal(template)
	if err != nil {
		panic(err)
	}
	return data
}
