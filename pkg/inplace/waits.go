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

func stopTime(pod *corev1.Pod) time.Duration {
	seconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(seconds, int64(365*24*time.Hour/time.Second))) * time.Second
}

// waitOf explains a container that does not run its spec yet.
func (b baseline) waitOf(pod *corev1.Pod, container *corev1.Container, appliedAt time.Time) wait {
	if b.Resize {
		if w := resizeWait(pod, appliedAt); w.reason != "" {
			return w
		}
	}
	status, node, name := podstate.ContainerStatus(pod, container.Name), pod.Spec.NodeName, container.Name
	stoppedAt := appliedAt.Add(stopTime(pod))
	waiting := status.State.Waiting
	switch {
	case b.awaitsDaemon(container, status):
		return wait{fmt.Sprintf("the daemon on %s has not restarted container %s", node, name), stoppedAt.Add(daemonPatience)}
	case status.ContainerID == "":
		return wait{}
	case podstate.KubeletLags(pod):
		return wait{fmt.Sprintf("the kubelet on %s has not taken up the update", node), stoppedAt.Add(kubeletPatience)}
	case waiting != nil && waiting.Reason == "CrashLoopBackOff" && b.Stop && !b.restarted(status):
		return wait{reason: fmt.Sprintf("the kubelet on %s backs off from restarting container %s again", node, name)}
	case waiting != nil, status.State.Running == nil && b.restarted(status):
		return wait{}
	case b.Resize && !b.resized(pod, container, status):
		return wait{fmt.Sprintf("the kubelet on %s has not resized container %s", node, name), stoppedAt.Add(kubeletPatience)}
	default:
		return wait{fmt.Sprintf("the kubelet on %s has not restarted container %s", node, name), stoppedAt.Add(kubeletPatience)}
	}
}

// resizeWait returns what the kubelet says against the latest resize.
func resizeWait(pod *corev1.Pod, appliedAt time.Time) wait {
	pending := currentCondition(pod, corev1.PodResizePending)
	inProgress := currentCondition(pod, corev1.PodResizeInProgress)
	switch {
	case pending != nil && pending.Reason == corev1.PodReasonInfeasible:
		return wait{"the resize of its resources is infeasible: " + pending.Message, appliedAt}
	case pending != nil:
		patience := longestDeferral
		if drained(pod) {
			patience = resizePatience
		}
		return wait{"the resize of its resources is deferred: " + pending.Message, pending.LastTransitionTime.Add(patience)}
	case inProgress != nil && inProgress.Reason == corev1.PodReasonError:
		return wait{"the resize of its resources fails: " + inProgress.Message, appliedAt.Add(resizePatience)}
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
