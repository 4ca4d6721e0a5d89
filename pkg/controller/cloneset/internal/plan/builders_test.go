package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// setBuilder is a list of edits to a CloneSet. Its methods return a new list, so cases can share one.
type setBuilder []func(*v1alpha1.CloneSet)

// cloneSet has the API's defaults: ReCreate, a maxUnavailable of 20%, no surge and no partition.
// Unless Replicas says otherwise, it wants as many pods as its world starts with.
func cloneSet() setBuilder { return nil }

func (b setBuilder) with(edit func(*v1alpha1.CloneSet)) setBuilder {
	return append(slices.Clip(b), edit)
}

func (b setBuilder) Replicas(replicas int) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.Replicas = new(int32(replicas)) })
}

// countOrPercentage takes 2 or "20%", as a manifest does.
func countOrPercentage(value any) *intstr.IntOrString { return new(intstr.Parse(fmt.Sprint(value))) }

func (b setBuilder) Partition(value any) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.UpdateStrategy.Partition = countOrPercentage(value) })
}

func (b setBuilder) MaxUnavailable(value any) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.UpdateStrategy.MaxUnavailable = countOrPercentage(value) })
}

func (b setBuilder) MaxSurge(value any) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.UpdateStrategy.MaxSurge = countOrPercentage(value) })
}

func (b setBuilder) ScaleMaxUnavailable(value any) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.ScaleStrategy.MaxUnavailable = countOrPercentage(value) })
}

func (b setBuilder) MinReadySeconds(seconds int32) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.MinReadySeconds = seconds })
}

func (b setBuilder) ProgressDeadlineSeconds(seconds int32) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.ProgressDeadlineSeconds = &seconds })
}

func (b setBuilder) GracePeriodSeconds(seconds int32) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) {
		s.Spec.UpdateStrategy.InPlaceUpdateStrategy = &v1alpha1.InPlaceUpdateStrategy{GracePeriodSeconds: seconds}
	})
}

func (b setBuilder) Paused() setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.UpdateStrategy.Paused = true })
}

func (b setBuilder) Resumed() setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.UpdateStrategy.Paused = false })
}

func (b setBuilder) Strategy(strategy v1alpha1.CloneSetUpdateStrategyType) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.UpdateStrategy.Type = strategy })
}

func (b setBuilder) InPlace() setBuilder     { return b.Strategy("InPlaceIfPossible") }
func (b setBuilder) InPlaceOnly() setBuilder { return b.Strategy("InPlaceOnly") }
func (b setBuilder) ReCreate() setBuilder    { return b.Strategy("ReCreate") }
func (b setBuilder) OnDelete() setBuilder    { return b.Strategy("OnDelete") }

func (b setBuilder) Priority(priority v1alpha1.UpdatePriorityStrategy) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.UpdateStrategy.PriorityStrategy = &priority })
}

func (b setBuilder) Scatter(terms ...v1alpha1.UpdateScatterTerm) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.UpdateStrategy.ScatterStrategy = terms })
}

func (b setBuilder) Hooks(hooks v1alpha1.Lifecycle) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.Lifecycle = &hooks })
}

func (b setBuilder) PreNormalHook(hook *v1alpha1.LifecycleHook) setBuilder {
	return b.Hooks(v1alpha1.Lifecycle{PreNormal: hook})
}

func (b setBuilder) UpdateHook(hook *v1alpha1.LifecycleHook) setBuilder {
	return b.Hooks(v1alpha1.Lifecycle{InPlaceUpdate: hook})
}

func (b setBuilder) PreDeleteHook(hook *v1alpha1.LifecycleHook) setBuilder {
	return b.Hooks(v1alpha1.Lifecycle{PreDelete: hook})
}

func (b setBuilder) Label(key, value string) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { metav1.SetMetaDataLabel(&s.ObjectMeta, key, value) })
}

func (b setBuilder) Annotation(key, value string) setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value) })
}

func (b setBuilder) AutoRollback() setBuilder {
	return b.Annotation(v1alpha1.AutoRollbackAnnotation, "true")
}

func (b setBuilder) PartitionRollback() setBuilder {
	return b.Annotation(v1alpha1.PartitionRollbackAnnotation, "true")
}

// ClaimTemplate adds a claim template, or replaces the one of that name.
func (b setBuilder) ClaimTemplate(name, size string) setBuilder {
	template := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
	template.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
	return b.with(func(s *v1alpha1.CloneSet) {
		sameName := func(other corev1.PersistentVolumeClaim) bool { return other.Name == name }
		s.Spec.VolumeClaimTemplates = append(slices.DeleteFunc(s.Spec.VolumeClaimTemplates, sameName), template)
	})
}

func (b setBuilder) RetainClaims() setBuilder {
	return b.Annotation(v1alpha1.PVCRetentionAnnotation, "Retain")
}

func (b setBuilder) DisablePVCReuse() setBuilder {
	return b.with(func(s *v1alpha1.CloneSet) { s.Spec.ScaleStrategy.DisablePVCReuse = true })
}

// podsBuilder describes running pods, oldest first. Its methods apply to all of them, and return a new list.
type podsBuilder []podRecipe

type podRecipe struct {
	revision string
	ready    bool
	edits    []func(*world, *corev1.Pod)
}

var noPods podsBuilder

func readyPods(count int, revision string) podsBuilder {
	return slices.Repeat(podsBuilder{{revision: revision, ready: true}}, count)
}

func unreadyPods(count int, revision string) podsBuilder {
	return slices.Repeat(podsBuilder{{revision: revision}}, count)
}

// And adds younger pods.
func (b podsBuilder) And(more ...podsBuilder) podsBuilder {
	return slices.Concat(b, slices.Concat(more...))
}

func (b podsBuilder) with(edit func(*world, *corev1.Pod)) podsBuilder {
	edited := slices.Clone(b)
	for i := range edited {
		edited[i].edits = append(slices.Clip(edited[i].edits), edit)
	}
	return edited
}

func (b podsBuilder) Label(key, value string) podsBuilder {
	return b.with(func(_ *world, pod *corev1.Pod) { pod.Labels[key] = value })
}

func (b podsBuilder) Annotation(key, value string) podsBuilder {
	return b.with(func(_ *world, pod *corev1.Pod) { pod.Annotations[key] = value })
}

func (b podsBuilder) Finalizer(name string) podsBuilder {
	return b.with(func(_ *world, pod *corev1.Pod) { pod.Finalizers = append(pod.Finalizers, name) })
}

func (b podsBuilder) Node(name string) podsBuilder {
	return b.with(func(_ *world, pod *corev1.Pod) { pod.Spec.NodeName = name })
}

func (b podsBuilder) Phase(phase corev1.PodPhase) podsBuilder {
	return b.with(func(_ *world, pod *corev1.Pod) { pod.Status.Phase = phase })
}

func (b podsBuilder) Terminating() podsBuilder {
	return b.with(func(w *world, pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(w.now)) })
}

// SpecifiedDelete is the user asking for the pods' deletion.
func (b podsBuilder) SpecifiedDelete() podsBuilder {
	return b.Label(v1alpha1.SpecifiedDeleteLabel, "true")
}

// InState gives the pods a lifecycle state, with the readiness holds that the set's hooks call for.
func (b podsBuilder) InState(state v1alpha1.LifecycleState) podsBuilder {
	return b.with(func(w *world, pod *corev1.Pod) { HooksOf(w.Set).Enter(pod, state, w.now) })
}
