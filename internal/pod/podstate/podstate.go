// Package podstate reads and sets the parts of a pod that controllers ask about.
package podstate

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition returns the pod's condition of the given type, or nil.
func Condition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == conditionType {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// Is reports whether the pod has the condition with this status.
func Is(pod *corev1.Pod, conditionType corev1.PodConditionType, status corev1.ConditionStatus) bool {
	condition := Condition(pod, conditionType)
	return condition != nil && condition.Status == status
}

// ReplaceCondition is SetCondition that also stores a new reason or message.
func ReplaceCondition(pod *corev1.Pod, condition corev1.PodCondition, now time.Time) {
	SetCondition(pod, condition, now)
	stored := Condition(pod, condition.Type)
	stored.Reason, stored.Message = condition.Reason, condition.Message
}

// SetCondition stores the condition, unless the pod already has it with that status.
func SetCondition(pod *corev1.Pod, condition corev1.PodCondition, now time.Time) {
	condition.LastTransitionTime = metav1.NewTime(now)
	if existing := Condition(pod, condition.Type); existing == nil {
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	} else if existing.Status != condition.Status {
		*existing = condition
	}
}

// HasGate reports whether the pod lists the readiness gate.
func HasGate(pod *corev1.Pod, gate corev1.PodConditionType) bool {
	return slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
}

// Finished reports whether the pod will never run again.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod is neither terminating nor finished.
func Active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !Finished(pod)
}

// KubeletLags reports whether the status is known to describe an earlier spec.
// Kubelets before 1.34 do not say which spec they saw.
func KubeletLags(pod *corev1.Pod) bool {
	return pod.Status.ObservedGeneration > 0 && pod.Status.ObservedGeneration < pod.Generation
}

// Container returns the named container or init container, or nil.
func Container(spec *corev1.PodSpec, name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			if containers[i].Name == name {
				return &containers[i]
			}
		}
	}
	return nil
}

// IsSidecar reports whether an init container keeps running.
func IsSidecar(initContainer *corev1.Container) bool {
	return initContainer.RestartPolicy != nil && *initContainer.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// LongRunning returns the containers and the native sidecars.
func LongRunning(spec *corev1.PodSpec) (containers []*corev1.Container) {
	for i := range spec.InitContainers {
		if IsSidecar(&spec.InitContainers[i]) {
			containers = append(containers, &spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		containers = append(containers, &spec.Containers[i])
	}
	return containers
}

// FieldOf returns the path of the named container, such as spec.containers[0].
func FieldOf(spec *corev1.PodSpec, name string) string {
	named := func(c corev1.Container) bool { return c.Name == name }
	if i := slices.IndexFunc(spec.InitContainers, named); i >= 0 {
		return fmt.Sprintf("spec.initContainers[%d]", i)
	}
	return fmt.Sprintf("spec.containers[%d]", slices.IndexFunc(spec.Containers, named))
}

// ContainerStatus returns the status of the named container or init container; empty if there is none.
func ContainerStatus(pod *corev1.Pod, name string) *corev1.ContainerStatus {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range statuses {
			if statuses[i].Name == name {
				return &statuses[i]
			}
		}
	}
	return &corev1.ContainerStatus{}
}
