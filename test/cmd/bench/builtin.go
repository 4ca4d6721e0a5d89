package main

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	deploymentPods  = 1000
	statefulSetPods = 100
	daemonSetNodes  = 300
	bystanders      = 2000
)

// deploymentInPlace updates a CloneSet, and then equal Deployments.
func (b *bench) deploymentInPlace() error {
	set := b.cloneSets("cloneset", 1, deploymentPods)
	return steps(
		b.startBerth, set.prepare, set.create, b.awaitSilence,
		// An image of its own, so that the Deployment too has to pull first.
		b.measured("cloneset update", set.update("web:v3")),
		b.optedInAndNot(b.workloadsOf(deployments{}, "deployment", 1, deploymentPods)),
	)
}

func (b *bench) statefulSetInPlace() error {
	set := b.workloadsOf(statefulSets{}, "statefulset", 1, statefulSetPods)
	set.maxUnavailable = "1"
	return steps(b.startBerth, b.optedInAndNot(set))
}

func (b *bench) daemonSetInPlace() error {
	return steps(b.startBerth, b.optedInAndNot(b.workloadsOf(daemonSets{}, "daemonset", 1, daemonSetNodes)))
}

// optedInAndNot has Berth update a copy of the workload, and then Kubernetes update the workload itself.
func (b *bench) optedInAndNot(replaced *workloads) func() error {
	inPlace := *replaced
	inPlace.optedIn = true
	inPlace.namespace += "-in-place"
	replaced.namespace += "-replaced"
	return func() error {
		return steps(
			inPlace.prepare, inPlace.create, b.awaitSilence,
			b.measured(inPlace.namespace, inPlace.update("web:v2")), inPlace.checkUpdatedInPlace,
			replaced.prepare, replaced.create, b.awaitSilence,
			b.measuredOfKubernetes(replaced.namespace, replaced.update("web:v2")),
		)
	}
}

// checkUpdatedInPlace fails a run in which the workload's own controller has replaced pods.
func (w *workloads) checkUpdatedInPlace() error {
	pods, err := w.Kube.CoreV1().Pods(w.namespace).List(w.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if statuses := pod.Status.ContainerStatuses; len(statuses) == 0 || statuses[0].RestartCount != 1 {
			return fmt.Errorf("pod %s was not updated in place", pod.Name)
		}
	}
	return nil
}

// notOptedIn measures a controller with nothing to do, before and after there are many workloads that are not its own.
func (b *bench) notOptedIn() error {
	return steps(
		b.startBerth, b.measured("no workloads", b.rest),
		b.measured("bystanders", func() error {
			return steps(func() error { return forEach(b.ctx, bystanders, b.createBystander) }, b.rest)
		}),
		// A new process gets them all at once.
		b.stopController, b.startController, b.measured("bystanders listed", b.rest),
	)
}

// createBystander creates a Deployment, StatefulSet or DaemonSet that has not opted in and has no pods.
func (b *bench) createBystander(i int) (err error) {
	template := typicalTemplate(podName(i))
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	meta := metav1.ObjectMeta{
		Name:   podName(i),
		Labels: template.Labels,
		// kubectl apply keeps a copy of the manifest here, which doubles an object's size.
		Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: template.String()},
	}
	apps := b.Kube.AppsV1()
	switch i % 10 {
	case 0:
		template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "none"}
		spec := appsv1.DaemonSetSpec{Selector: selector, Template: template}
		set := &appsv1.DaemonSet{ObjectMeta: meta, Spec: spec}
		_, err = apps.DaemonSets(metav1.NamespaceDefault).Create(b.ctx, set, metav1.CreateOptions{})
	case 1:
		spec := appsv1.StatefulSetSpec{Replicas: new(int32(0)), Selector: selector, Template: template}
		set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: spec}
		_, err = apps.StatefulSets(metav1.NamespaceDefault).Create(b.ctx, set, metav1.CreateOptions{})
	default:
		spec := appsv1.DeploymentSpec{Replicas: new(int32(0)), Selector: selector, Template: template}
		deployment := &appsv1.Deployment{ObjectMeta: meta, Spec: spec}
		_, err = apps.Deployments(metav1.NamespaceDefault).Create(b.ctx, deployment, metav1.CreateOptions{})
	}
	return err
}

// typicalTemplate has twenty variables, so that a cache which kept templates would show.
func typicalTemplate(app string) corev1.PodTemplateSpec {
	template := podTemplate(app)
	container := &template.Spec.Containers[0]
	for i := range 20 {
		variable := corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: fmt.Sprint("value ", i, " of ", app)}
		container.Env = append(container.Env, variable)
	}
	return template
}
