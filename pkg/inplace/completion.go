package inplace

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/timing"
)

const (
	// clockSkew is how far a container's start may precede the write that caused it.
	clockSkew = 2 * time.Second
	// kubeletReaction is added to the time that the kubelet may take to stop a container.
	kubeletReaction = 10 * time.Second
)

// completion says whether an applied change has taken effect in all of its containers.
type completion struct {
	done bool
	// watch maps containers to ambiguous instances that the record does not have yet.
	watch map[string]string
	// recheck is when time alone changes the answer.
	recheck timing.Alarm
	// waiting says why the update is not complete.
	waiting string
	// obstacle says why it will not be.
	obstacle string
}

// checkCompletion compares each container that has a baseline with what the kubelet reports.
func (u update) checkCompletion(pod *corev1.Pod, now time.Time) completion {
	state := &u.state
	appliedAt := state.appliedAt()
	result := completion{
		done:  true,
		watch: map[string]string{},
	}
	for _, name := range slices.Sorted(maps.Keys(state.Baselines)) {
		container := podstate.Container(&pod.Spec, name)
		if container == nil {
			continue
		}
		b := state.Baselines[name]
		switch b.evidenceOf(pod, container, appliedAt) {
		case runsSpec:
			continue
		case notYet:
			result.addWait(b.waitOf(pod, container, appliedAt), now)
		case ambiguous:
			result.addAmbiguous(pod, name, b, u.target.NodeReadyAt, now)
		}
	}
	return result
}

// addWait counts a container that does not run its spec yet. A wait that is overdue is an obstacle.
func (c *completion) addWait(w wait, now time.Time) {
	c.done = false
	c.waiting = cmp.Or(c.waiting, w.reason)
	if w.until.IsZero() {
		return
	}
	inTime := c.recheck.WaitUntil(w.until, now)
	if !inTime {
		c.obstacle = cmp.Or(c.obstacle, w.reason)
	}
}

// addAmbiguous counts an ambiguous instance as running its spec once it has outlived any attempt to stop it.
// With a termination grace period of 30s, an instance that is first seen at 12:00:00 is done at 12:00:40.
func (c *completion) addAmbiguous(pod *corev1.Pod, name string, b baseline, nodeReadyAt, now time.Time) {
	containerID := podstate.ContainerStatus(pod, name).ContainerID
	watched := b.Watched == containerID && !b.WatchedSince.IsZero()
	if !watched {
		c.done = false
		c.watch[name] = containerID
		return
	}
	since := slices.MaxFunc([]time.Time{b.WatchedSince.Time, nodeReadyAt}, time.Time.Compare)
	survivedAt := since.Add(terminationGracePeriod(pod) + kubeletReaction)
	mayStillStop := c.recheck.WaitUntil(survivedAt, now)
	if mayStillStop {
		c.done = false
	}
}

// evidence is what a container's status says about the spec that it runs.
type evidence int

const (
	notYet evidence = iota
	runsSpec
	// ambiguous: the kubelet either is content with this instance or is stopping it.
	// It shows a container as running until it has exited, so only time can tell.
	ambiguous
)

// evidenceOf compares the container's status with the live spec, which admission may have rewritten.
func (b baseline) evidenceOf(pod *corev1.Pod, container *corev1.Container, appliedAt time.Time) evidence {
	status := podstate.ContainerStatus(pod, container.Name)
	running := status.State.Running
	if running == nil || podstate.KubeletLags(pod) {
		return notYet
	}
	restarted := b.restarted(status)
	mustRestart := b.Stop || b.hasOtherImage(container)
	if (mustRestart && !restarted) || b.awaitsResize(pod, container, status) {
		return notYet
	}

	// An instance that started before the change came from a crash, and may have the old image.
	fromCrash := restarted && !running.StartedAt.After(appliedAt.Add(-clockSkew))
	if b.Conclusive && !fromCrash {
		return runsSpec
	}
	// The image in the status counts only with a sign that the status is newer than the change.
	statusIsCurrent := restarted || pod.Status.ObservedGeneration > 0
	if statusIsCurrent && reportsImage(status, container.Image) {
		return runsSpec
	}
	return ambiguous
}

// completionWithoutResizes says whether the update is complete but for resizes that restart no container.
func (u update) completionWithoutResizes(pod *corev1.Pod, now time.Time) completion {
	state := &u.state
	state.Baselines = maps.Clone(state.Baselines)
	for name, b := range state.Baselines {
		// The record also says ResizeRestarts of a container that restarts for its image.
		container := podstate.Container(&pod.Spec, name)
		b.Resize = b.ResizeRestarts && container != nil && mayRestartToResize(container)
		state.Baselines[name] = b
	}
	nothingLater := len(state.NextImages)+len(state.NextStops)+len(state.NextResources) == 0
	result := u.checkCompletion(pod, now)
	result.done = result.done && nothingLater
	return result
}
