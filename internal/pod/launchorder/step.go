package launchorder

import (
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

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
	lowest, ordered := lowestPriority(pod)
	if !ordered {
		return nil
	}
	level := dueLevel(pod, lowest)
	if hasReached(pod, level) {
		return nil
	}

	step := &Step{
		Barrier:     barrierDownTo(pod, level),
		Annotations: map[string]string{v1alpha1.LaunchProgressAnnotation: strconv.Itoa(level)},
	}
	if level == lowest {
		step.Annotations[v1alpha1.LaunchCompletedAnnotation] = "true"
	}
	return step
}

// lowestPriority returns the priority that starts last, if any container has a barrier.
func lowestPriority(pod *corev1.Pod) (lowest int, found bool) {
	lowest = math.MaxInt
	for i := range pod.Spec.Containers {
		if priority, ordered := BarrierOf(&pod.Spec.Containers[i]); ordered {
			lowest = min(lowest, priority)
			found = true
		}
	}
	return lowest, found
}

// dueLevel returns the priority down to which containers may start: the highest that is not ready,
// or a lower one that has started before. If all are ready it is the pod's lowest.
//
// With proxy=2, app=1 and logs=0, the level is 2 until proxy is ready, and then 1.
// It stays 1 if proxy crashes once app has started.
func dueLevel(pod *corev1.Pod, lowest int) int {
	highestUnready := lowest
	lowestStarted := math.MaxInt
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		priority, ordered := BarrierOf(container)
		if !ordered {
			continue
		}
		status := podstate.ContainerStatus(pod, container.Name)
		if !status.Ready {
			highestUnready = max(highestUnready, priority)
		}
		if status.ContainerID != "" {
			lowestStarted = min(lowestStarted, priority)
		}
	}
	return min(highestUnready, lowestStarted)
}

// hasReached reports whether an earlier step has let this level start.
func hasReached(pod *corev1.Pod, level int) bool {
	reached, err := strconv.Atoi(pod.Annotations[v1alpha1.LaunchProgressAnnotation])
	return err == nil && reached <= level
}

// barrierDownTo returns the pod's ConfigMap with the keys of this level and those above.
func barrierDownTo(pod *corev1.Pod, level int) *corev1.ConfigMap {
	keys := map[string]string{}
	for i := range pod.Spec.Containers {
		if priority, ordered := BarrierOf(&pod.Spec.Containers[i]); ordered && priority >= level {
			keys[keyOf(priority)] = "true"
		}
	}
	owner := metav1.OwnerReference{
		APIVersion: "v1",
		Kind:       "Pod",
		Name:       pod.Name,
		UID:        pod.UID,
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:            BarrierName(pod),
			OwnerReferences: []metav1.OwnerReference{owner},
		},
		Data: keys,
	}
}
