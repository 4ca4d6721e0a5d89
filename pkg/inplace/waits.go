package inplace

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// These bound the waits of an update that has been applied.
const (
	// daemonPatience and kubeletPatience count from the end of the pod's termination grace period.
	// The kubelet reports nothing while it pulls an image.
	daemonPatience  = time.Minute
	kubeletPatience = 10 * time.Minute
	// resizePatience is for a resize that fails, or that is deferred while its pod is out of service.
	resizePatience = 15 * time.Second
	// longestDeferral is how long a pod in service may wait for room on its node.
	longestDeferral = 5 * time.Minute
)

// wait is why a container has not taken an applied change.
type wait struct {
	reason string
	// until is when the update is given up; zero if the container itself is at fault, as it would be in a new pod.
	until time.Time
}

func waitUntil(until time.Time, reason string) wait {
	return wait{
		reason: reason,
		until:  until,
	}
}

// terminationGracePeriod is how long a container may take to stop. The cap keeps the duration from overflowing.
func terminationGracePeriod(pod *corev1.Pod) time.Duration {
	const secondsInAYear = 365 * 24 * 60 * 60
	seconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(seconds, secondsInAYear)) * time.Second
}

// waitOf explains a container that does not run its spec yet.
func (b baseline) waitOf(pod *corev1.Pod, container *corev1.Container, appliedAt time.Time) wait {
	if b.Resize {
		if w := resizeWait(pod, appliedAt); w.reason != "" {
			return w
		}
	}

	node := pod.Spec.NodeName
	name := container.Name
	status := podstate.ContainerStatus(pod, name)
	stoppedAt := appliedAt.Add(terminationGracePeriod(pod))
	daemonDeadline := stoppedAt.Add(daemonPatience)
	kubeletDeadline := stoppedAt.Add(kubeletPatience)
	switch {
	case b.awaitsDaemon(container, status):
		return waitUntil(daemonDeadline, fmt.Sprintf("the daemon on %s has not restarted container %s", node, name))
	case status.ContainerID == "":
		// The container has never started, with or without the update.
		return wait{}
	case podstate.KubeletLags(pod):
		return waitUntil(kubeletDeadline, fmt.Sprintf("the kubelet on %s has not taken up the update", node))
	case b.awaitsStop(status) && inCrashLoopBackOff(status):
		return wait{reason: fmt.Sprintf("the kubelet on %s backs off from restarting container %s again", node, name)}
	case b.failsToStart(status):
		return wait{}
	case b.awaitsResize(pod, container, status):
		return waitUntil(kubeletDeadline, fmt.Sprintf("the kubelet on %s has not resized container %s", node, name))
	default:
		return waitUntil(kubeletDeadline, fmt.Sprintf("the kubelet on %s has not restarted container %s", node, name))
	}
}

func inCrashLoopBackOff(status *corev1.ContainerStatus) bool {
	return status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff"
}

// failsToStart reports whether the kubelet has done its part, and the next instance is held up or has exited.
func (b baseline) failsToStart(status *corev1.ContainerStatus) bool {
	exitedAgain := status.State.Running == nil && b.restarted(status)
	return status.State.Waiting != nil || exitedAgain
}

// resizeWait returns what the kubelet says against the latest resize.
func resizeWait(pod *corev1.Pod, appliedAt time.Time) wait {
	pending := currentCondition(pod, corev1.PodResizePending)
	inProgress := currentCondition(pod, corev1.PodResizeInProgress)
	switch {
	case pending != nil && pending.Reason == corev1.PodReasonInfeasible:
		return waitUntil(appliedAt, "the resize of its resources is infeasible: "+pending.Message)
	case pending != nil:
		patience := longestDeferral
		if drained(pod) {
			patience = resizePatience
		}
		deadline := pending.LastTransitionTime.Add(patience)
		return waitUntil(deadline, "the resize of its resources is deferred: "+pending.Message)
	case inProgress != nil && inProgress.Reason == corev1.PodReasonError:
		return waitUntil(appliedAt.Add(resizePatience), "the resize of its resources fails: "+inProgress.Message)
	default:
		return wait{}
	}
}

// currentCondition returns a true condition, unless the kubelet has yet to see the latest spec.
// A condition's own observedGeneration is that of the resize, which a new image has raised since.
func currentCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	condition := podstate.Condition(pod, conditionType)
	if condition == nil || condition.Status != corev1.ConditionTrue || podstate.KubeletLags(pod) {
		return nil
	}
	return condition
}
