package plan

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

type statefulSet struct{ *appsv1.StatefulSet }

func describeStatefulSet(set *appsv1.StatefulSet) Workload {
	w := Workload{
		Object:          set,
		Kind:            apiobject.StatefulSet,
		Template:        &set.Spec.Template,
		Selector:        set.Spec.Selector,
		Observed:        set.Status.ObservedGeneration >= set.Generation,
		ReportedPods:    int(set.Status.Replicas),
		replicas:        ptr.Deref(set.Spec.Replicas, 1),
		minReadySeconds: set.Spec.MinReadySeconds,
		kind:            statefulSet{set},
	}
	if strategy := set.Spec.UpdateStrategy.Type; strategy != appsv1.OnDeleteStatefulSetStrategyType {
		w.wrongStrategy = string(strategy)
	}
	return w
}

// updateRevision prefers the one that the status names, since new pods get its name.
func (s statefulSet) updateRevision(history revision.History) *revision.Revision {
	return history.Holding(podtemplate.Defaulted(&s.Spec.Template), s.Status.UpdateRevision)
}

func (s statefulSet) completeTrialPod(pod *corev1.Pod, _ []*appsv1.ReplicaSet) {
	pod.Name = s.Name + "-" + rollout.TrialID
	pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
	pod.Labels[appsv1.PodIndexLabel] = "0"
	pod.Spec.Hostname = pod.Name
	pod.Spec.Subdomain = s.Spec.ServiceName
	for _, claim := range s.Spec.VolumeClaimTemplates {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name}
		isOverridden := func(volume corev1.Volume) bool { return volume.Name == claim.Name }
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, isOverridden)
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name:         claim.Name,
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source},
		})
	}
}

// keeps is false for a pod that the set's controller is about to delete.
func (s statefulSet) keeps(pod *rollout.Pod) bool {
	first := int(ptr.Deref(s.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	return ordinalOf(pod) >= first && ordinalOf(pod) < first+int(ptr.Deref(s.Spec.Replicas, 1))
}

// awaitedPod returns the pod that must be ready before the set's controller makes any that is missing, or nil.
func (s statefulSet) awaitedPod(pods rollout.Pods) *rollout.Pod {
	if s.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return nil
	}
	first := int(ptr.Deref(s.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	ascending := func(a, b *rollout.Pod) int { return cmp.Compare(ordinalOf(a), ordinalOf(b)) }
	for i, pod := range slices.SortedFunc(slices.Values(pods), ascending) {
		if ordinalOf(pod) != first+i {
			return nil
		}
		if !pod.IsReady() {
			return pod
		}
	}
	return nil
}

func ordinalOf(pod *rollout.Pod) int {
	ordinal, _ := strconv.Atoi(rollout.InstanceID(pod.Pod)) // the set's controller owns no pod without one
	return ordinal
}

// byOrdinal puts the broken pods first, so that a fixed template repairs them, and then goes from the highest ordinal.
func byOrdinal(a, b *rollout.Pod) int {
	return cmp.Or(rollout.TrueFirst(!a.IsReady(), !b.IsReady()), cmp.Compare(ordinalOf(b), ordinalOf(a)))
}

// currentRevisionToStore ends a StatefulSet's rollout, which its controller does not do under OnDelete before 1.37.
func currentRevisionToStore(f *facts) string {
	set, isStatefulSet := f.Workload.kind.(statefulSet)
	update := f.workload.Revisions.Template
	if !isStatefulSet || f.Workload.wrongStrategy != "" || !f.Workload.Observed || update == nil {
		return ""
	}
	rolledOut := f.isScaled() && int(f.counts.UpdatedReady) == f.desired
	awaitsIt := set.Status.UpdateRevision == update.Name && set.Status.CurrentRevision != update.Name
	if !rolledOut || !awaitsIt || f.canary.JudgesTemplate() {
		return ""
	}
	return update.Name
}
