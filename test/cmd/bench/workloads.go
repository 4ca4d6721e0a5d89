package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func podTemplate(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name:            "web",
			Image:           "web:v1",
			ImagePullPolicy: corev1.PullIfNotPresent,
		}}},
	}
}

// workloads are equal CloneSets, or Deployments, that fill a namespace.
type workloads struct {
	*bench
	namespace      string
	count          int
	replicas       int32
	maxUnavailable string
	deployments    bool
	// optedIn gives Deployments the label that has Berth update them.
	optedIn bool
	// customize may be nil.
	customize  func(name string, spec *corev1.PodSpec)
	generation int64
}

func (b *bench) cloneSets(namespace string, count int, replicas int32) *workloads {
	return &workloads{bench: b, namespace: namespace, count: count, replicas: replicas, maxUnavailable: "10%"}
}

func (w *workloads) prepare() error { return w.CreateNamespace(w.ctx, w.namespace) }

// create returns when all pods are available.
func (w *workloads) create() error {
	return w.change(func(name string) (err error) {
		meta := metav1.ObjectMeta{Name: name}
		template := podTemplate(name)
		budget := new(intstr.Parse(w.maxUnavailable))
		selector := &metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)}
		if w.optedIn {
			template.Labels[berthv1alpha1.InPlaceLabel] = "true"
		}
		if w.customize != nil {
			w.customize(name, &template.Spec)
		}
		if w.deployments {
			_, err = w.Kube.AppsV1().Deployments(w.namespace).Create(w.ctx, &appsv1.Deployment{
				ObjectMeta: meta,
				Spec: appsv1.DeploymentSpec{
					Replicas: &w.replicas,
					Selector: selector,
					Template: template,
					Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
						MaxUnavailable: budget,
						MaxSurge:       new(intstr.FromInt32(0)),
					}},
				},
			}, metav1.CreateOptions{})
			return err
		}
		_, err = w.Berth.AppsV1alpha1().CloneSets(w.namespace).Create(w.ctx, &v1alpha1.CloneSet{
			ObjectMeta: meta,
			Spec: v1alpha1.CloneSetSpec{
				Replicas: &w.replicas,
				Selector: selector,
				Template: template,
				UpdateStrategy: v1alpha1.CloneSetUpdateStrategy{
					Type:           v1alpha1.InPlaceIfPossibleCloneSetUpdateStrategyType,
					MaxUnavailable: budget,
				},
			},
		}, metav1.CreateOptions{})
		return err
	})
}

// update returns when all pods are available with the image.
func (w *workloads) update(image string) func() error {
	return func() error { return w.change(func(name string) error { return w.setImage(name, image) }) }
}

func (w *workloads) setImage(name, image string) (err error) {
	patch := jsonpatch.Named(name).Replace("/spec/template/spec/containers/0/image", image)
	if w.deployments {
		_, err = jsonpatch.Send(w.ctx, w.Kube.AppsV1().Deployments(w.namespace), patch)
	} else {
		_, err = jsonpatch.Send(w.ctx, w.Berth.AppsV1alpha1().CloneSets(w.namespace), patch)
	}
	return err
}

func (w *workloads) change(write func(name string) error) error {
	w.generation++
	watchAll := w.Berth.AppsV1alpha1().CloneSets(w.namespace).Watch
	if w.deployments {
		watchAll = w.Kube.AppsV1().Deployments(w.namespace).Watch
	}
	return w.watchUntil(watchAll, w.count, w.done, func() error {
		return forEach(w.ctx, w.count, func(i int) error { return write(podName(i)) })
	})
}

func (w *workloads) done(object runtime.Object) bool {
	if d, is := object.(*appsv1.Deployment); is {
		s := &d.Status
		observed := s.ObservedGeneration >= w.generation && s.ObservedGeneration == d.Generation
		rolledOut := s.Replicas == w.replicas && s.UpdatedReplicas == w.replicas && s.AvailableReplicas == w.replicas
		return observed && rolledOut && !d.Spec.Paused
	}
	s := &object.(*v1alpha1.CloneSet).Status
	return s.ObservedGeneration == w.generation && s.Replicas == w.replicas && s.UpdatedAvailableReplicas == w.replicas
}

// watchUntil calls start, and returns when so many objects have been done since.
func (b *bench) watchUntil(
	watchAll cache.WatchFuncWithContext, count int, done func(runtime.Object) bool, start func() error,
) error {
	now, err := b.Kube.CoreV1().Namespaces().List(b.ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(b.ctx)
	defer cancel(nil)
	go func() {
		if err := start(); err != nil {
			cancel(err)
		}
	}()
	finished := sets.New[string]()
	source := &cache.ListWatch{WatchFuncWithContext: watchAll}
	_, err = watchtools.Until(ctx, now.ResourceVersion, source, func(event watch.Event) (bool, error) {
		object, is := event.Object.(metav1.Object)
		if !is {
			return false, fmt.Errorf("the watch failed: %v", event.Object)
		}
		if done(event.Object) {
			finished.Insert(object.GetName())
		}
		return finished.Len() == count, nil
	})
	return cmp.Or(context.Cause(ctx), err)
}
