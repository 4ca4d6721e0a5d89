package inplace

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
)

// splitByPriority sorts the containers that the pending change restarts into the next batch and later ones.
// A container goes later if its launch priority is below that of another which restarts now or has yet to get ready.
//
// With priorities proxy=2, app=1 and logs=0, a change of app and logs gives the batch [app] and leaves
// [logs] for later. If an earlier batch has left proxy in PreCheck, the batch is empty and both go later.
func (u update) splitByPriority(pod *corev1.Pod) (batch, later []string) {
	restarts := u.restarts(pod)
	highest := max(highestPriority(pod, restarts), highestPriority(pod, u.state.PreCheck.Containers))
	for _, name := range restarts {
		priority, ordered := launchorder.BarrierOf(podstate.Container(&pod.Spec, name))
		if ordered && priority < highest {
			later = append(later, name)
		} else {
			batch = append(batch, name)
		}
	}
	return batch, later
}

func highestPriority(pod *corev1.Pod, containers []string) int {
	highest := math.MinInt
	for _, name := range containers {
		if priority, ordered := launchorder.BarrierOf(podstate.Container(&pod.Spec, name)); ordered {
			highest = max(highest, priority)
		}
	}
	return highest
}

// restarts names the containers that the pending change restarts. A resize is written before the rest
// of its batch, so it counts even once the spec has it.
func (u update) restarts(pod *corev1.Pod) []string {
	stillToRestart := u.effect(pod).Restarts
	var names []string
	for _, container := range podstate.LongRunning(&pod.Spec) {
		byResize := namesRestartingResource(container, u.pending.valuesFor(container))
		if byResize || slices.Contains(stillToRestart, container.Name) {
			names = append(names, container.Name)
		}
	}
	return names
}

// dueResize is the pending resize without the containers of later batches.
func (u update) dueResize(pod *corev1.Pod) Change {
	if u.pending.HasPodResources() {
		// The containers' values must fit into the pod's at each write, so none of them can wait.
		return Change{
			Resources:    u.pending.Resources,
			PodResources: u.pending.PodResources,
		}
	}
	_, later := u.splitByPriority(pod)
	resources := maps.Clone(u.pending.Resources)
	for _, name := range later {
		delete(resources, name)
	}
	return Change{Resources: resources}
}

// holdBack moves the later containers' part of the pending change, and their stops, into the state record.
func (u *update) holdBack(later, stops []string) {
	state := &u.state
	state.clearLaterBatches()
	if len(later) == 0 {
		return
	}

	state.NextImages = map[string]string{}
	state.NextResources = map[string]corev1.ResourceRequirements{}
	// Other copies of the update share these maps.
	u.pending.Images = maps.Clone(u.pending.Images)
	u.pending.Resources = maps.Clone(u.pending.Resources)
	for _, name := range later {
		if image, named := u.pending.Images[name]; named {
			state.NextImages[name] = image
			delete(u.pending.Images, name)
		}
		if values, named := u.pending.Resources[name]; named {
			state.NextResources[name] = values
			delete(u.pending.Resources, name)
		}
		if slices.Contains(stops, name) {
			state.NextStops = append(state.NextStops, name)
		}
	}
}

// after returns the containers that the later ones must wait for once this batch is applied.
func (c preCheck) after(batch, later []string) preCheck {
	if len(later) == 0 {
		return preCheck{}
	}
	containers := slices.Concat(c.Containers, batch)
	slices.Sort(containers)
	return preCheck{Containers: slices.Compact(containers)}
}
