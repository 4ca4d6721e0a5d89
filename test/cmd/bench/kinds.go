package main

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// kind is what differs between the kinds of workloads.
type kind interface {
	create(w *workloads, m manifest) error
	patch(w *workloads, patch *jsonpatch.Patch) error
	watch(w *workloads) cache.WatchFuncWithContext
	// done reports whether the status counts all pods as updated and available.
	done(w *workloads, object runtime.Object) bool
}

// manifest is what all kinds have in common.
type manifest struct {
	meta     metav1.ObjectMeta
	selector *metav1.LabelSelector
	template corev1.PodTemplateSpec
	budget   *intstr.IntOrString
}

type cloneSets struct{}

func (cloneSets) create(w *workloads, m manifest) error {
	set := &v1alpha1.CloneSet{ObjectMeta: m.meta, Spec: v1alpha1.CloneSetSpec{
		Replicas: &w.replicas,
		Selector: m.selector,
		Template: m.template,
		UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{
			Type:           v1alpha1.InPlaceIfPossibleCloneSetUpdateStrategyType,
			MaxUnavailable: m.budget,
		},
	}}
	_, err := w.Berth.AppsV1alpha1().CloneSets(w.namespace).Create(w.ctx, set, metav1.CreateOptions{})
	return err
}

func (cloneSets) patch(w *workloads, patch *jsonpatch.Patch) error {
	_, err := jsonpatch.Send(w.ctx, w.Berth.AppsV1alpha1().CloneSets(w.namespace), patch)
	return err
}

func (cloneSets) watch(w *workloads) cache.WatchFuncWithContext {
	return w.Berth.AppsV1alpha1().CloneSets(w.namespace).Watch
}

func (cloneSets) done(w *workloads, object runtime.Object) bool {
	s := &object.(*v1alpha1.CloneSet).Status
	return s.ObservedGeneration == w.generation && s.Replicas == w.replicas && s.UpdatedAvailableReplicas == w.replicas
}

type deployments struct{}

func (deployments) create(w *workloads, m manifest) error {
	deployment := &appsv1.Deployment{ObjectMeta: m.meta, Spec: appsv1.DeploymentSpec{
		Replicas: &w.replicas,
		Selector: m.selector,
		Template: m.template,
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxUnavailable: m.budget,
			MaxSurge:       new(intstr.FromInt32(0)),
		}},
	}}
	_, err := w.Kube.AppsV1().Deployments(w.namespace).Create(w.ctx, deployment, metav1.CreateOptions{})
	return err
}

func (deployments) patch(w *workloads, patch *jsonpatch.Patch) error {
	_, err := jsonpatch.Send(w.ctx, w.Kube.AppsV1().Deployments(w.namespace), patch)
	return err
}

func (deployments) watch(w *workloads) cache.WatchFuncWithContext {
	return w.Kube.AppsV1().Deployments(w.namespace).Watch
}

func (deployments) done(w *workloads, object runtime.Object) bool {
	d := object.(*appsv1.Deployment)
	s := &d.Status
	observed := s.ObservedGeneration >= w.generation && s.ObservedGeneration == d.Generation
	rolledOut := s.Replicas == w.replicas && s.UpdatedReplicas == w.replicas && s.AvailableReplicas == w.replicas
	return observed && rolledOut && !d.Spec.Paused
}

// statefulSets need a budget of 1, since Kubernetes' own controller updates their pods one at a time.
type statefulSets struct{}

func (statefulSets) create(w *workloads, m manifest) error {
	set := &appsv1.StatefulSet{ObjectMeta: m.meta, Spec: appsv1.StatefulSetSpec{
		Replicas:            &w.replicas,
		Selector:            m.selector,
		Template:            m.template,
		PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
	if w.optedIn {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	}
	_, err := w.Kube.AppsV1().StatefulSets(w.namespace).Create(w.ctx, set, metav1.CreateOptions{})
	return err
}

func (statefulSets) patch(w *workloads, patch *jsonpatch.Patch) error {
	_, err := jsonpatch.Send(w.ctx, w.Kube.AppsV1().StatefulSets(w.namespace), patch)
	return err
}

func (statefulSets) watch(w *workloads) cache.WatchFuncWithContext {
	return w.Kube.AppsV1().StatefulSets(w.namespace).Watch
}

func (statefulSets) done(w *workloads, object runtime.Object) bool {
	s := &object.(*appsv1.StatefulSet).Status
	rolledOut := s.UpdatedReplicas == w.replicas && s.AvailableReplicas == w.replicas
	return s.ObservedGeneration == w.generation && rolledOut && s.CurrentRevision == s.UpdateRevision
}

// daemonSets need as many replicas as there are nodes.
type daemonSets struct{}

func (daemonSets) create(w *workloads, m manifest) error {
	set := &appsv1.DaemonSet{ObjectMeta: m.meta, Spec: appsv1.DaemonSetSpec{Selector: m.selector, Template: m.template}}
	if w.optedIn {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	} else {
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: m.budget}
	}
	_, err := w.Kube.AppsV1().DaemonSets(w.namespace).Create(w.ctx, set, metav1.CreateOptions{})
	return err
}

func (daemonSets) patch(w *workloads, patch *jsonpatch.Patch) error {
	_, err := jsonpatch.Send(w.ctx, w.Kube.AppsV1().DaemonSets(w.namespace), patch)
	return err
}

func (daemonSets) watch(w *workloads) cache.WatchFuncWithContext {
	return w.Kube.AppsV1().DaemonSets(w.namespace).Watch
}

func (daemonSets) done(w *workloads, object runtime.Object) bool {
	s := &object.(*appsv1.DaemonSet).Status
	rolledOut := s.UpdatedNumberScheduled == w.replicas && s.NumberAvailable == w.replicas
	return s.ObservedGeneration == w.generation && rolledOut
}
