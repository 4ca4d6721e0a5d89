package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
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

// workloads are equal ones of one kind, that fill a namespace.
type workloads struct {
	*bench
	kind           kind
	namespace      string
	count          int
	replicas       int32
	maxUnavailable string
	// optedIn gives a built-in kind the label that has Berth update it.
	optedIn bool
	// customize may be nil.
	customize  func(name string, spec *corev1.PodSpec)
	generation int64
}

func (b *bench) workloadsOf(k kind, namespace string, count int, replicas int32) *workloads {
	return &workloads{bench: b, kind: k, namespace: namespace, count: count, replicas: replicas, maxUnavailable: "10%"}
}

func (b *bench) cloneSets(namespace string, count int, replicas int32) *workloads {
	return b.workloadsOf(cloneSets{}, namespace, count, replicas)
}

func (w *workloads) prepare() error { return w.CreateNamespace(w.ctx, w.namespace) }

// create returns when all pods are available.
func (w *workloads) create() error {
	return w.change(func(name string) error {
		m := manifest{
			meta:     metav1.ObjectMeta{Name: name},
			template: podTemplate(name),
			budget:   new(intstr.Parse(w.maxUnavailable)),
		}
		m.selector = &metav1.LabelSelector{MatchLabels: maps.Clone(m.template.Labels)}
		if w.optedIn {
			m.template.Labels[berthv1alpha1.InPlaceLabel] = "true"
			m.meta.Annotations = map[string]string{berthv1alpha1.MaxUnavailableAnnotation: w.maxUnavailable}
		}
		if w.customize != nil {
			w.customize(name, &m.template.Spec)
		}
		return w.kind.create(w, m)
	})
}

// update returns when all pods are available with the image.
func (w *workloads) update(image string) func() error {
	return func() error { return w.change(func(name string) error { return w.setImage(name, image) }) }
}

func (w *workloads) setImage(name, image string) error {
	return w.kind.patch(w, jsonpatch.Named(name).Replace("/spec/template/spec/containers/0/image", image))
}

func (w *workloads) change(write func(name string) error) error {
	w.generation++
	done := func(object runtime.Object) bool { return w.kind.done(w, object) }
	return w.watchUntil(w.kind.watch(w), w.count, done, func() error {
		return forEach(w.ctx, w.count, func(i int) error { return write(podName(i)) })
	})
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
