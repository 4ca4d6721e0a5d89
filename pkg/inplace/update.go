package inplace

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// update is one pod's update, in memory. newUpdate makes it for Start, and readUpdate reads it
// from the pod's gate and annotations before each later step.
type update struct {
	target Target
	phase  Phase
	// state has baselines only while an applied change has yet to take effect.
	state stateRecord

	// pending is what has yet to be applied.
	pending Change
	// owedStops names the containers that must restart for metadata which the pod has already.
	owedStops []string
	// admittedImages are those that Start recorded for the target's revision, or else the target's own.
	admittedImages map[string]string

	drainedAt   time.Time
	gracePeriod time.Duration

	// lost says that the records are gone or damaged, so part of pending may be applied already.
	lost bool
	// announced is the revision that the gate's message names, if stepCloseGate closed it.
	announced string
	// onlyAnnounced says that the announced revision is not the target, and that nothing else of it was written.
	onlyAnnounced bool
}

// effect returns what the pending change would do to the pod.
func (u update) effect(pod *corev1.Pod) Effect {
	overrides := stopOverrides{owed: u.owedStops}
	if u.state.Abandoned {
		// An instance from before the abandoned update has never seen that update's metadata.
		overrides.spared = u.certainlyOlder(pod)
	}
	return u.target.effectOf(u.pending.withoutMetadataOf(pod), pod, overrides)
}

// runningSinceBefore names the containers whose instances are older than the update.
func (u update) runningSinceBefore(pod *corev1.Pod) []string {
	var names []string
	for _, container := range podstate.LongRunning(&pod.Spec) {
		running := podstate.ContainerStatus(pod, container.Name).State.Running
		if running != nil && running.StartedAt.Time.Before(u.drainedAt) {
			names = append(names, container.Name)
		}
	}
	return names
}

// certainlyOlder is runningSinceBefore without the instances that are later than their baselines. Start times are
// whole seconds, so they cannot tell a container that started just after the drain.
func (u update) certainlyOlder(pod *corev1.Pod) []string {
	return slices.DeleteFunc(u.runningSinceBefore(pod), func(name string) bool {
		b, found := u.state.Baselines[name]
		return found && b.restarted(podstate.ContainerStatus(pod, name))
	})
}

// stopsOfOlderInstances names the containers that the target's change stops, and whose instances are older than the
// update. Its metadata may be on the pod already, and they have not seen it.
func (u update) stopsOfOlderInstances(pod *corev1.Pod) []string {
	stops := u.target.effectOf(u.target.Change, pod, stopOverrides{}).stops
	return slices.DeleteFunc(u.runningSinceBefore(pod), func(name string) bool { return !slices.Contains(stops, name) })
}
