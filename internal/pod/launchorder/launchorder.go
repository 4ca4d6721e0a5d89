// Package launchorder starts a pod's containers in order of priority. Each container reads
// a variable from one key of a ConfigMap, the barrier, and cannot start until that key exists.
package launchorder

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	priorityVariable = "KRUISE_CONTAINER_PRIORITY"
	barrierVariable  = "KRUISE_CONTAINER_BARRIER"
	keyPrefix        = "p_"
)

// BarrierName names a pod's ConfigMap.
func BarrierName(pod *corev1.Pod) string { return pod.Name + "-barrier" }

// AddBarriers prepares a new pod, if its containers' priorities differ.
func AddBarriers(pod *corev1.Pod) {
	priorities := requestedPriorities(pod)
	if len(priorities) == 0 || slices.Min(priorities) == slices.Max(priorities) {
		return
	}
	for i, priority := range priorities {
		container := &pod.Spec.Containers[i]
		container.Env = append(container.Env, barrierFor(pod, priority))
	}
}

// requestedPriorities returns the priority of each container. The annotation overrules the containers' variables.
func requestedPriorities(pod *corev1.Pod) []int {
	inListedOrder := pod.Annotations[v1alpha1.LaunchPriorityAnnotation] == "Ordered"
	priorities := make([]int, len(pod.Spec.Containers))
	for i := range pod.Spec.Containers {
		if inListedOrder {
			priorities[i] = -i
		} else {
			priorities[i] = ownPriority(&pod.Spec.Containers[i])
		}
	}
	return priorities
}

// ownPriority is 0 if the container's variable is missing or not a number. Of repeated variables the last counts.
func ownPriority(container *corev1.Container) int {
	priority := 0
	for _, env := range container.Env {
		if env.Name == priorityVariable {
			priority, _ = strconv.Atoi(env.Value)
		}
	}
	return priority
}

// barrierFor returns the variable that holds back a container of this priority.
func barrierFor(pod *corev1.Pod, priority int) corev1.EnvVar {
	return corev1.EnvVar{
		Name: barrierVariable,
		ValueFrom: &corev1.EnvVarSource{
			ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: BarrierName(pod)},
				Key:                  keyOf(priority),
			},
		},
	}
}

func keyOf(priority int) string { return keyPrefix + strconv.Itoa(priority) }

// BarrierOf returns the priority of a container that has a barrier. The container may be nil.
func BarrierOf(container *corev1.Container) (priority int, ordered bool) {
	if container == nil {
		return 0, false
	}
	for i := range container.Env {
		env := &container.Env[i]
		if env.Name == barrierVariable && env.ValueFrom != nil && env.ValueFrom.ConfigMapKeyRef != nil {
			priority, err := strconv.Atoi(strings.TrimPrefix(env.ValueFrom.ConfigMapKeyRef.Key, keyPrefix))
			return priority, err == nil
		}
	}
	return 0, false
}
