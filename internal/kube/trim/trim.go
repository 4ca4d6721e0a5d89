// Package trim shrinks objects before the controller binary caches them. The simulator caches the same.
package trim

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/kube/apiobject"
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
	}
	return object, nil
}

// trimRevision drops the content of a revision that is not a CloneSet's.
func trimRevision(revision *appsv1.ControllerRevision) {
	if apiobject.CloneSet.ControllerOf(revision) == nil {
		revision.Data = runtime.RawExtension{}
		revision.Annotations = nil
	}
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
