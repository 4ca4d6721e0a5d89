package podstate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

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

// LongRunning returns the native sidecars and the containers, in the order in which they start.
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
	lists := [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses}
	for _, statuses := range lists {
		for i := range statuses {
			if statuses[i].Name == name {
				return &statuses[i]
			}
		}
	}
	return &corev1.ContainerStatus{}
}

// Restarts counts those of all the pod's containers.
func Restarts(pod *corev1.Pod) (restarts int32) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		restarts += status.RestartCount
	}
	return restarts
}

// LastExit returns the end of a container's latest run that has ended, or nil.
func LastExit(status *corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}
