package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// slowAfter is how long a pod may be unavailable for no visible fault before the status names it.
const slowAfter = 10 * time.Second

// holdup is the pod that the set most waits for.
type holdup struct {
	message string
	// since is when that pod became unavailable; zero if there is no such pod.
	since time.Time
}

// findHoldup prefers a pod with a fault to one that is only slow, and an updated pod to an old one.
func (p *planner) findHoldup() holdup {
	if message := p.plan.conditions.backingOff; message != "" {
		return holdup{message: message}
	}
	waiting := filter(p.active, isUnavailable)
	slices.SortFunc(waiting, func(a, b *member) int { return cmp.Or(trueFirst(a.updated, b.updated), cmp.Compare(a.Name, b.Name)) })

	var slow holdup
	for _, m := range waiting {
		since := unavailableSince(m)
		if fault := podFault(m.Pod); fault != "" {
			return holdup{message: fmt.Sprintf("pod %s: %s", m.Name, fault), since: since}
		}
		if slowAt := since.Add(slowAfter); p.now.Before(slowAt) {
			p.wakeAt(slowAt)
		} else if slow.message == "" {
			slow = holdup{message: fmt.Sprintf("pod %s: %s", m.Name, podDelay(m)), since: since}
		}
	}
	return slow
}

func unavailableSince(m *member) time.Time {
	entered, _ := time.Parse(time.RFC3339, m.Annotations[v1alpha1.LifecycleTimestampAnnotation])
	changes := []time.Time{m.CreationTimestamp.Time, entered}
	if ready := podstate.Condition(m.Pod, corev1.PodReady); ready != nil {
		changes = append(changes, ready.LastTransitionTime.Time)
	}
	return slices.MaxFunc(changes, time.Time.Compare)
}

// podFault returns what the scheduler or the kubelet reports as wrong, or "".
func podFault(pod *corev1.Pod) string {
	if c := podstate.Condition(pod, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionFalse {
		return withDetail("not scheduled", c.Reason, c.Message)
	}
	return containerFault(pod)
}

// containerFault returns why the kubelet cannot start a container or keep it running, or "".
func containerFault(pod *corev1.Pod) string {
	if podstate.KubeletLags(pod) {
		return ""
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := status.State.Waiting, status.State.Terminated
		switch {
		// After a failed pull the kubelet also backs off from restarting, and calls that a crash loop.
		case waiting != nil && waiting.Reason == "CrashLoopBackOff" && ranOnlyBeforeUpdate(pod, &status):
			if _, stoppedOnPurpose := pod.Labels[v1alpha1.RestartingLabel]; stoppedOnPurpose {
				continue
			}
			return fmt.Sprintf("container %s has not started with image %s, and the kubelet is backing off; look for ErrImagePull in the pod's events",
				status.Name, podstate.Container(&pod.Spec, status.Name).Image)
		case waiting != nil && waiting.Reason == "CreateContainerConfigError" && strings.Contains(waiting.Message, launchorder.BarrierName(pod)):
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			return withDetail("container "+status.Name+" is waiting", waiting.Reason, waiting.Message)
		// One exit is what an update looks like; the second is the application's own.
		case ended != nil && ended.ExitCode != 0 && status.LastTerminationState.Terminated != nil && ended.FinishedAt.Sub(ended.StartedAt.Time) < slowAfter:
			return withDetail(fmt.Sprintf("container %s keeps exiting with code %d", status.Name, ended.ExitCode), ended.Reason, "")
		}
	}
	return ""
}

func ranOnlyBeforeUpdate(pod *corev1.Pod, status *corev1.ContainerStatus) bool {
	gate, last := podstate.Condition(pod, v1alpha1.InPlaceUpdateReady), status.LastTerminationState.Terminated
	return gate != nil && gate.Status == corev1.ConditionFalse && last != nil && !last.StartedAt.After(gate.LastTransitionTime.Time) &&
		podstate.Container(&pod.Spec, status.Name) != nil
}

// podDelay says what a pod with no fault is waiting for.
func podDelay(m *member) string {
	if hook := map[v1alpha1.LifecycleState]string{
		v1alpha1.LifecycleStatePreparingUpdate: "inPlaceUpdate", v1alpha1.LifecycleStateUpdated: "inPlaceUpdate",
		v1alpha1.LifecycleStatePreparingDelete: "preDelete", v1alpha1.LifecycleStatePreparingNormal: "preNormal",
	}[m.state()]; hook != "" && (m.ready || hook != "preNormal") {
		return fmt.Sprintf("in state %s, for its %s hook", m.state(), hook)
	}
	switch {
	case m.ready:
		return "ready, but not yet for minReadySeconds"
	case m.Spec.NodeName == "":
		return "not scheduled"
	case m.progress.Waiting != "":
		return m.progress.Waiting
	case m.progress.Phase == inplace.PhaseDraining:
		return "in its grace period"
	case m.progress.Phase == inplace.PhaseRestarting:
		return fmt.Sprintf("the kubelet on %s has not reported the updated containers as running", m.Spec.NodeName)
	}
	if ready := podstate.Condition(m.Pod, corev1.PodReady); ready != nil {
		return withDetail("not ready", ready.Reason, ready.Message)
	}
	return fmt.Sprintf("the kubelet on %s has not reported it", m.Spec.NodeName)
}

func withDetail(summary, reason, message string) string {
	detail := slices.DeleteFunc([]string{reason, message}, func(s string) bool { return s == "" })
	if len(detail) == 0 {
		return summary
	}
	return summary + " (" + strings.Join(detail, ": ") + ")"
}
