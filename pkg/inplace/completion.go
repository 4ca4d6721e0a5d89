package inplace

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/podstate"
	"github.com/berth-project/berth/internal/wake"
)

const (
	// clockSkew is how far a container's start may precede the write that caused it.
	clockSkew = 2 * time.Second
	// kubeletReaction is added to the time that the kubelet may take to stop a container.
	kubeletReaction = 10 * time.Second
)

// evidence is what a container's status says about the image that it runs.
type evidence int

const (
	notYet evidence = iota
	runsSpec
	// ambiguous: the kubelet either is content with this instance or is stopping it.
	// It shows a container as running until it has exited, so only time can tell.
	ambiguous
)

// takeBaseline notes a container before a change. earlier is its baseline from a change
// that is still under way, and lost says that there may be one whose record is gone.
func takeBaseline(pod *corev1.Pod, container *corev1.Container, earlier *baseline, lost bool) baseline {
	status := podstate.ContainerStatus(pod, container.Name)
	b := baseline{ImageID: status.ImageID, ContainerID: status.ContainerID, RestartCount: status.RestartCount}
	b.Resize = earlier != nil && earlier.Resize
	switch {
	case earlier != nil && !earlier.restarted(status):
		b.Image, b.Stop = earlier.Image, earlier.Stop
	case earlier != nil || lost:
		if reportsImage(status, container.Image) {
			b.Image = container.Image
		}
	default:
		// A stopped container may be starting, with the old image, at this moment.
		b.Image, b.Conclusive = container.Image, status.State.Running != nil
	}
	return b
}

func (b baseline) restarted(status *corev1.ContainerStatus) bool {
	return status.ContainerID != b.ContainerID || status.RestartCount > b.RestartCount
}

// awaitsDaemon reports whether this instance must stop, and no change of image makes the kubelet stop it.
func (b baseline) awaitsDaemon(container *corev1.Container, status *corev1.ContainerStatus) bool {
	return b.Stop && !b.restarted(status) && status.State.Running != nil && (b.Image == "" || b.Image == container.Image)
}

// weigh compares the container with the live spec, which admission may have rewritten.
func (b baseline) weigh(pod *corev1.Pod, container *corev1.Container, appliedAt time.Time) evidence {
	status := podstate.ContainerStatus(pod, container.Name)
	restarted := b.restarted(status)
	switch {
	case status.State.Running == nil || podstate.KubeletLags(pod):
		return notYet
	case !restarted && (b.Stop || (b.Image != "" && b.Image != container.Image)), b.Resize && !b.resized(pod, container, status):
		return notYet
	case b.Conclusive && (!restarted || status.State.Running.StartedAt.After(appliedAt.Add(-clockSkew))):
		return runsSpec
	case reportsImage(status, container.Image) && (restarted || pod.Status.ObservedGeneration > 0):
		return runsSpec
	default:
		return ambiguous
	}
}

// reportsImage reports whether the status names the image. If not, the container may run
// it all the same: the runtime reports any one name of the content.
func reportsImage(status *corev1.ContainerStatus, image string) bool {
	if _, digest, pinned := strings.Cut(image, "@"); pinned && strings.HasSuffix(status.ImageID, digest) {
		return true
	}
	return fullName(status.Image) == fullName(image)
}

func fullName(image string) string {
	if named, err := reference.ParseDockerRef(image); err == nil {
		return named.String()
	}
	return image
}

// completion is the verdict on all containers of an update.
type completion struct {
	done bool
	// watch maps containers to ambiguous instances that the record does not have yet.
	watch map[string]string
	// recheck is when time alone changes the verdict.
	recheck wake.Time
	// waiting says why the update is not complete, and obstacle why it will not be.
	waiting, obstacle string
}

func (c *completion) add(w wait, now time.Time) {
	c.waiting = cmp.Or(c.waiting, w.reason)
	switch {
	case w.until.IsZero():
	case now.Before(w.until):
		c.recheck.At(w.until)
	default:
		c.obstacle = cmp.Or(c.obstacle, w.reason)
	}
}

func checkCompletion(pod *corev1.Pod, state *stateRecord, now time.Time) completion {
	appliedAt := state.UpdateTimestamp.Time
	if n := len(state.Batches); n > 0 {
		appliedAt = state.Batches[n-1].Timestamp.Time
	}
	result := completion{done: true, watch: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(state.Baselines)) {
		b, container := state.Baselines[name], podstate.Container(&pod.Spec, name)
		if container == nil {
			continue
		}
		verdict := b.weigh(pod, container, appliedAt)
		if verdict == notYet {
			result.add(b.waitOf(pod, container, appliedAt), now)
		}
		if verdict == ambiguous {
			id := podstate.ContainerStatus(pod, name).ContainerID
			survivedAt := b.WatchedSince.Add(stopTime(pod) + kubeletReaction)
			switch {
			case b.Watched != id || b.WatchedSince.IsZero():
				result.watch[name] = id
			case !now.Before(survivedAt):
				verdict = runsSpec
			default:
				result.recheck.At(survivedAt)
			}
		}
		result.done = result.done && verdict == runsSpec
	}
	return result
}

// lacksOnlyResources reports whether the update is complete but for resizes that restart no container.
func lacksOnlyResources(pod *corev1.Pod, state stateRecord, now time.Time) bool {
	state.Baselines = maps.Clone(state.Baselines)
	for name, b := range state.Baselines {
		b.Resize = b.ResizeRestarts
		state.Baselines[name] = b
	}
	return len(state.NextImages)+len(state.NextStops)+len(state.NextResources) == 0 &&
		checkCompletion(pod, &state, now).done
}
