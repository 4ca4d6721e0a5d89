package inplace

import (
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/podstate"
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
	switch {
	case earlier != nil && !earlier.restarted(status):
		b.Image = earlier.Image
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

// weigh compares the container with the live spec, which admission may have rewritten.
func (b baseline) weigh(pod *corev1.Pod, container *corev1.Container, appliedAt time.Time) evidence {
	status := podstate.ContainerStatus(pod, container.Name)
	restarted := b.restarted(status)
	switch {
	case status.State.Running == nil || podstate.KubeletLags(pod):
		return notYet
	case !restarted && b.Image != "" && b.Image != container.Image:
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
	// recheckAt is when a watched instance will have outlived any attempt to stop it.
	recheckAt time.Time
}

func checkCompletion(pod *corev1.Pod, state *stateRecord, now time.Time) completion {
	appliedAt := state.UpdateTimestamp.Time
	if n := len(state.Batches); n > 0 {
		appliedAt = state.Batches[n-1].Timestamp.Time
	}
	stopSeconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)

	result := completion{done: true, watch: map[string]string{}}
	for name, b := range state.Baselines {
		container := podstate.Container(&pod.Spec, name)
		if container == nil {
			continue
		}
		verdict := b.weigh(pod, container, appliedAt)
		if verdict == ambiguous {
			id := podstate.ContainerStatus(pod, name).ContainerID
			survivedAt := b.WatchedSince.Add(time.Duration(stopSeconds)*time.Second + kubeletReaction)
			switch {
			case b.Watched != id || b.WatchedSince.IsZero():
				result.watch[name] = id
			case !now.Before(survivedAt):
				verdict = runsSpec
			case survivedAt.After(result.recheckAt):
				result.recheckAt = survivedAt
			}
		}
		result.done = result.done && verdict == runsSpec
	}
	return result
}
