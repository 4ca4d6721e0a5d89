package inplace

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
)

// split holds back the containers whose launch priority is below that of another which
// restarts now or has yet to get ready.
func (u update) split(pod *corev1.Pod) (batch, later []string) {
	restarts := u.restarts(pod)
	highest := math.MinInt
	for _, name := range slices.Concat(restarts, u.state.PreCheck.Containers) {
		if priority, ordered := launchorder.BarrierOf(podstate.Container(&pod.Spec, name)); ordered {
			highest = max(highest, priority)
		}
	}
	for _, name := range restarts {
		if priority, ordered := launchorder.BarrierOf(podstate.Container(&pod.Spec, name)); ordered && priority < highest {
			later = append(later, name)
		} else {
			batch = append(batch, name)
		}
	}
	return batch, later
}

// restarts names the containers that the pending change restarts. A resize is written before the rest
// of its batch, so it counts even once the spec has it.
func (u update) restarts(pod *corev1.Pod) (names []string) {
	pending := u.effect(pod).Restarts
	for _, container := range podstate.LongRunning(&pod.Spec) {
		values := u.pending.Resources[container.Name]
		byResize := slices.ContainsFunc(resizable, func(name corev1.ResourceName) bool {
			_, request := values.Requests[name]
			_, limit := values.Limits[name]
			return (request || limit) && restartsToResize(container, name)
		})
		if byResize || slices.Contains(pending, container.Name) {
			names = append(names, container.Name)
		}
	}
	return names
}

// dueResize is the pending resize without the containers of later batches.
func (u update) dueResize(pod *corev1.Pod) Change {
	_, later := u.split(pod)
	due := maps.Clone(u.pending.Resources)
	for _, name := range later {
		delete(due, name)
	}
	return Change{Resources: due}
}
