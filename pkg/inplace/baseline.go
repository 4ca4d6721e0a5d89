package inplace

import (
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// baselines covers the containers of the pending change, those to stop, and those of any change still under way.
func (u update) baselines(pod *corev1.Pod, stops []string) map[string]baseline {
	baselines := merged(u.state.Baselines, nil)
	for _, container := range podstate.LongRunning(&pod.Spec) {
		stop := slices.Contains(stops, container.Name)
		if stop || u.pending.names(container.Name) || u.resizesPodAround(container.Name) {
			baselines[container.Name] = u.baselineOf(pod, container, stop)
		}
	}
	if len(baselines) > 0 {
		return baselines
	}

	// A drained pod needs a baseline to be complete against, even if no container is named.
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		baselines[container.Name] = u.baselineOf(pod, container, false)
	}
	return baselines
}

// resizesPodAround reports whether the container's baseline is to await a pod-level resize. That of a later batch is
// not: the container may be unable to run until that batch has given it a new image.
func (u update) resizesPodAround(container string) bool {
	goesLater := u.state.NextImages[container] != "" || slices.Contains(u.state.NextStops, container)
	return u.pending.HasPodResources() && !goesLater
}

// baselineOf notes a container as it is, and what the pending change expects of it.
func (u update) baselineOf(pod *corev1.Pod, container *corev1.Container, stop bool) baseline {
	image, newImage := u.pending.Images[container.Name]
	_, ownResize := u.pending.Resources[container.Name]
	resize := ownResize || u.pending.HasPodResources()
	var earlier *baseline
	if b, found := u.state.Baselines[container.Name]; found {
		earlier = &b
	}
	undoesEdit := newImage && !resize && undoesUnseenEdit(pod, container.Name, image)

	b := takeBaseline(pod, container, earlier, u.lost || undoesEdit)
	b.Stop = b.Stop || stop
	// A lost record may have been that of a resize which the kubelet has yet to make.
	b.Resize = b.Resize || resize || u.lost
	b.ResizeRestarts = resize && slices.Contains(u.restarts(pod), container.Name)
	if resize && newImage {
		// The resize may just have made the kubelet restart the container with the old image.
		b.Conclusive = false
	}
	return b
}

// undoesUnseenEdit reports whether someone has just edited the container's image, and this image sets it back.
// The kubelet may never see the edit, and then restarts nothing.
func undoesUnseenEdit(pod *corev1.Pod, name, image string) bool {
	return podstate.KubeletLags(pod) && reportsImage(podstate.ContainerStatus(pod, name), image)
}

// takeBaseline notes a container before a change. earlier is its baseline from a change that is
// still under way, if any, and unrecorded says that there may be such a change of which no record tells.
func takeBaseline(pod *corev1.Pod, container *corev1.Container, earlier *baseline, unrecorded bool) baseline {
	status := podstate.ContainerStatus(pod, container.Name)
	b := baseline{
		ImageID:      status.ImageID,
		ContainerID:  status.ContainerID,
		RestartCount: status.RestartCount,
		Resize:       earlier != nil && earlier.Resize,
	}
	switch {
	case earlier != nil && !earlier.restarted(status):
		// This is still the instance from before the earlier change.
		b.Image = earlier.Image
		b.Stop = earlier.Stop
	case earlier != nil || unrecorded:
		// This instance may have either change's image, and only its status can tell.
		if reportsImage(status, container.Image) {
			b.Image = container.Image
		}
	default:
		b.Image = container.Image
		// A stopped container may be starting, with the old image, at this moment.
		b.Conclusive = status.State.Running != nil
	}
	return b
}

// restarted reports whether the status shows a later instance than the baseline's.
func (b baseline) restarted(status *corev1.ContainerStatus) bool {
	return status.ContainerID != b.ContainerID || status.RestartCount > b.RestartCount
}

// hasOtherImage reports whether the baseline's instance is known to have another image than the spec names.
func (b baseline) hasOtherImage(container *corev1.Container) bool {
	return b.Image != "" && b.Image != container.Image
}

// awaitsStop reports whether the status still shows an instance that the daemon was asked to stop.
func (b baseline) awaitsStop(status *corev1.ContainerStatus) bool {
	return b.Stop && !b.restarted(status)
}

// awaitsDaemon reports whether this instance must stop, and no change of image makes the kubelet stop it.
func (b baseline) awaitsDaemon(container *corev1.Container, status *corev1.ContainerStatus) bool {
	return b.awaitsStop(status) && status.State.Running != nil && !b.hasOtherImage(container)
}

// awaitsResize reports whether the container has yet to run with its own and the pod's resized resources.
func (b baseline) awaitsResize(pod *corev1.Pod, container *corev1.Container, status *corev1.ContainerStatus) bool {
	if b.Resize && podResizeIsOutstanding(pod) {
		return true
	}
	// A kubelet that does not report resources cannot resize, so the API server has refused and the spec is as it was.
	if !b.Resize || status.Resources == nil {
		return false
	}
	// The status shows a new memory request as soon as the kubelet accepts it, before the restart.
	// And while the way back from a resize is pending, the container may still have to restart for that resize.
	// Otherwise the conditions are no guide: the kubelet may leave one on after a resize to 1m of CPU.
	restartToCome := b.ResizeRestarts && !b.restarted(status)
	if restartToCome && podstate.AwaitsResize(pod) {
		return true
	}
	return !runsWith(*status.Resources, container.Resources)
}

// reportsImage reports whether the status names the image. If not, the container may run
// it all the same: the runtime reports any one name of the content.
func reportsImage(status *corev1.ContainerStatus, image string) bool {
	if _, digest, pinned := strings.Cut(image, "@"); pinned && strings.HasSuffix(status.ImageID, digest) {
		return true
	}
	return fullName(status.Image) == fullName(image)
}

// fullName spells out an image's registry and tag, so that two spellings of one name are equal.
func fullName(image string) string {
	if named, err := reference.ParseDockerRef(image); err == nil {
		return named.String()
	}
	return image
}
