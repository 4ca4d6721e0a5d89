// Package trim shrinks objects before the controller binary caches them. The simulator caches the same.
package trim

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/kube/apiobject"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// Object drops from an object, in place, what no controller reads.
func Object(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	switch object := object.(type) {
	case *appsv1.ControllerRevision:
		trimRevision(object)
	case *corev1.Pod:
		trimPod(object)
	case *corev1.Node:
		return trimNode(object), nil
	case *appsv1.Deployment:
		if !concernsBerth(&object.ObjectMeta, &object.Spec.Template) {
			return &appsv1.Deployment{ObjectMeta: identity(&object.ObjectMeta)}, nil
		}
	case *appsv1.StatefulSet:
		if !concernsBerth(&object.ObjectMeta, &object.Spec.Template) {
			return &appsv1.StatefulSet{ObjectMeta: identity(&object.ObjectMeta)}, nil
		}
	case *appsv1.DaemonSet:
		if !concernsBerth(&object.ObjectMeta, &object.Spec.Template) {
			return &appsv1.DaemonSet{ObjectMeta: identity(&object.ObjectMeta)}, nil
		}
	}
	return object, nil
}

// concernsBerth reports whether a workload has opted in, has opted out while Berth held it, or is to be kept warm.
func concernsBerth(workload *metav1.ObjectMeta, template *corev1.PodTemplateSpec) bool {
	return berthv1alpha1.OptsIn(template) ||
		metav1.HasAnnotation(*workload, berthv1alpha1.HeldAnnotation) ||
		metav1.HasAnnotation(*workload, berthv1alpha1.KeepWarmAnnotation)
}

// identity is enough of a workload to tell that it exists, and that the cache has seen a write to it.
func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            meta.Name,
		Namespace:       meta.Namespace,
		UID:             meta.UID,
		ResourceVersion: meta.ResourceVersion,
		Generation:      meta.Generation,
	}
}

// trimRevision drops the content of a revision that is neither a CloneSet's nor an opted-in workload's.
func trimRevision(revision *appsv1.ControllerRevision) {
	if apiobject.CloneSet.ControllerOf(revision) == nil && !isOfOptedInWorkload(revision) {
		revision.Data = runtime.RawExtension{}
		revision.Annotations = nil
	}
}

func isOfOptedInWorkload(revision *appsv1.ControllerRevision) bool {
	return metav1.HasLabel(revision.ObjectMeta, berthv1alpha1.InPlaceLabel) && apiobject.HasBuiltInWorkload(revision)
}

// trimPod drops the bulk that no decision reads. Berth only patches single fields, so it cannot write the loss back.
func trimPod(pod *corev1.Pod) {
	spec := &pod.Spec
	spec.Affinity = nil
	spec.Tolerations = nil
	spec.NodeSelector = nil
	spec.TopologySpreadConstraints = nil
	spec.SecurityContext = nil
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil })
	if len(spec.Volumes) == 0 {
		spec.Volumes = nil
	}
	trimContainers(spec.InitContainers)
	trimContainers(spec.Containers)
	trimContainerStatuses(pod.Status.InitContainerStatuses)
	trimContainerStatuses(pod.Status.ContainerStatuses)
}

func trimContainers(containers []corev1.Container) {
	for i := range containers {
		container := &containers[i]
		container.Command = nil
		container.Args = nil
		container.EnvFrom = nil
		container.Ports = nil
		container.VolumeMounts = nil
		container.SecurityContext = nil
		container.LivenessProbe = nil
		container.ReadinessProbe = nil
		container.StartupProbe = nil
		container.Lifecycle = nil
	}
}

func trimContainerStatuses(statuses []corev1.ContainerStatus) {
	for i := range statuses {
		statuses[i].VolumeMounts = nil
		statuses[i].User = nil
	}
}

// trimNode keeps what decides whether a node is asked to pull.
func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{ObjectMeta: node.ObjectMeta}
	trimmed.Annotations = nil
	trimmed.Spec.Taints = node.Spec.Taints
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady || condition.Type == corev1.NodeDiskPressure {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, corev1.NodeCondition{
				Type:               condition.Type,
				Status:             condition.Status,
				LastTransitionTime: condition.LastTransitionTime,
			})
		}
	}
	return trimmed
}
