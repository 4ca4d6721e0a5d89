// Package launchorder starts a pod's containers in order of priority. Each container reads
// a variable from one key of a ConfigMap, the barrier, and cannot start until that key exists.
package launchorder

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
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
	priorities := make([]int, len(pod.Spec.Containers))
	for i, container := range pod.Spec.Containers {
		for _, env := range container.Env {
			if env.Name == priorityVariable {
				priorities[i], _ = strconv.Atoi(env.Value)
			}
		}
		if pod.Annotations[v1alpha1.LaunchPriorityAnnotation] == "Ordered" {
			priorities[i] = -i
		}
	}
	if len(priorities) == 0 || slices.Min(priorities) == slices.Max(priorities) {
		return
	}
	for i, priority := range priorities {
		pod.Spec.Containers[i].Env = append(pod.Spec.Containers[i].Env, corev1.EnvVar{Name: barrierVariable, ValueFrom: &corev1.EnvVarSource{
			ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: BarrierName(pod)}, Key: keyPrefix + strconv.Itoa(priority),
			},
		}})
	}
}

// BarrierOf returns the priority of a container that has a barrier. The container may be nil.
func BarrierOf(container *corev1.Container) (priority int, ordered bool) {
	if container == nil {
		return 0, false
	}
	for i := range container.Env {
		if env := &container.Env[i]; env.Name == barrierVariable && env.ValueFrom != nil && env.ValueFrom.ConfigMapKeyRef != nil {
			priority, err := strconv.Atoi(strings.TrimPrefix(env.ValueFrom.ConfigMapKeyRef.Key, keyPrefix))
			return priority, err == nil
		}
	}
	return 0, false
}

// Step lets the containers down to one priority start.
type Step struct {
	// Barrier is the whole ConfigMap.
	Barrier *corev1.ConfigMap
	// Annotations record the step on the pod, once the barrier is stored.
	Annotations map[string]string
}

// Next returns the step that is due, or nil.
func Next(pod *corev1.Pod) *Step {
	if pod.Annotations[v1alpha1.LaunchCompletedAnnotation] == "true" {
		return nil
	}
	var priorities []int
	// The highest priority that is not ready may start, and so may any that has started before.
	level, allReady, started := 0, true, []int(nil)
	for i := range pod.Spec.Containers {
		if priority, ordered := BarrierOf(&pod.Spec.Containers[i]); ordered {
			status := podstate.ContainerStatus(pod, pod.Spec.Containers[i].Name)
			if priorities = append(priorities, priority); status.ContainerID != "" {
				started = append(started, priority)
			}
			if !status.Ready && (allReady || priority > level) {
				level, allReady = priority, false
			}
		}
	}
	if len(priorities) == 0 {
		return nil
	}
	level = slices.Min(append(started, level))
	if allReady {
		level = slices.Min(priorities)
	}
	if reached, err := strconv.Atoi(pod.Annotations[v1alpha1.LaunchProgressAnnotation]); err == nil && reached <= level {
		return nil
	}

	step := &Step{
		Annotations: map[string]string{v1alpha1.LaunchProgressAnnotation: strconv.Itoa(level)},
		Barrier: &corev1.ConfigMap{Data: map[string]string{}, ObjectMeta: metav1.ObjectMeta{
			Name: BarrierName(pod), OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		}},
	}
	for _, priority := range priorities {
		if priority >= level {
			step.Barrier.Data[keyPrefix+strconv.Itoa(priority)] = "true"
		}
	}
	if level == slices.Min(priorities) {
		step.Annotations[v1alpha1.LaunchCompletedAnnotation] = "true"
	}
	return step
}
