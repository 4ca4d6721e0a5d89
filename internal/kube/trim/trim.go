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
	if r, ok := object.(*appsv1.ControllerRevision); ok && apiobject.CloneSet.ControllerOf(r) == nil {
		r.Data, r.Annotations = runtime.RawExtension{}, nil
	}
	if pod, ok := object.(*corev1.Pod); ok {
		trimPod(pod)
	}
	if node, ok := object.(*corev1.Node); ok {
		return trimNode(node), nil
	}
	return object, nil
}

// trimPod drops the bulk that no decision reads. Berth only patches single fields, so it cannot write the loss back.
func trimPod(pod *corev1.Pod) {
	spec := &pod.Spec
	spec.Affinity, spec.Tolerations, spec.NodeSelector, spec.TopologySpreadConstraints, spec.SecurityContext = nil, nil, nil, nil, nil
	if spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil }); len(spec.Volumes) == 0 {
		spec.Volumes = nil
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Command, c.Args, c.EnvFrom, c.Ports, c.VolumeMounts, c.SecurityContext = nil, nil, nil, nil, nil, nil
			c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle = nil, nil, nil, nil
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			statuses[i].VolumeMounts, statuses[i].User = nil, nil
		}
	}
}

// trimNode keeps what decides whether a node is asked to pull.
func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{ObjectMeta: node.ObjectMeta}
	trimmed.Annotations = nil
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady || c.Type == corev1.NodeDiskPressure {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, corev1.NodeCondition{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime})
		}
	}
	return trimmed
}
