package inplace

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// The kubelet syncs a pod at most once for each relist of its containers, which comes every second, and it copies the
// pod before it waits for that. So a gate that opens once the new container is reported is too late for the sync that
// is queued, and Ready follows two relists later. One that opens when the old container has exited is in time for the
// sync that reports the new container.

// mayOpenEarly reports whether the kubelet can make the drained pod Ready only once it runs the applied change.
func (p Policy) mayOpenEarly(pod *corev1.Pod, u update) bool {
	// A caller that has the last word on completion may keep the pod out of service for longer.
	if !u.target.OpenEarly || p.Completed != nil {
		return false
	}
	outgoing, decisive := outgoingInstances(pod, &u.state)
	stillRuns := func(containerID string) bool { return !slices.Contains(u.target.Exited, containerID) }
	return decisive && !slices.ContainsFunc(outgoing, stillRuns)
}

// AwaitedExits returns the IDs of the containers that the kubelet is stopping for a new image. Once the node's daemon
// reports that all have exited, the pod's gate can open.
func AwaitedExits(pod *corev1.Pod) []string {
	state := readRecord[stateRecord](pod, stateKey)
	if state == nil {
		return nil
	}
	outgoing, _ := outgoingInstances(pod, state)
	return outgoing
}

// outgoingInstances returns the IDs of the instances that the kubelet is stopping. It is decisive if their
// exits are all that keeps the gate closed, and otherwise returns none.
func outgoingInstances(pod *corev1.Pod, state *stateRecord) (containerIDs []string, decisive bool) {
	moreToCome := state.Parked || state.hasLaterBatches()
	if moreToCome || state.Abandoned || !drained(pod) || podstate.KubeletLags(pod) {
		return nil, false
	}
	for _, name := range slices.Sorted(maps.Keys(state.Baselines)) {
		b := state.Baselines[name]
		container := podstate.Container(&pod.Spec, name)
		status := podstate.ContainerStatus(pod, name)
		switch {
		case container == nil, b.evidenceOf(pod, container, state.appliedAt()) == runsSpec:
			continue
		case !b.Conclusive, b.Resize, b.restarted(status):
			return nil, false
		case b.Stop && status.State.Running == nil:
			// The kubelet itself has seen this one go. The daemon's word would not do for a container that it has
			// stopped: the kubelet takes that to be running, and ready, until the next relist.
			continue
		case b.hasOtherImage(container) && pod.Status.ObservedGeneration > 0:
			// The kubelet showed this instance when it took up the new image. So there was none in between,
			// after a crash, that has the old one.
			containerIDs = append(containerIDs, b.ContainerID)
		default:
			return nil, false
		}
	}
	return containerIDs, true
}
