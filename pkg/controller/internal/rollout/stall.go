package rollout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// slowAfter is how long a pod may be unavailable for no visible fault before the status names it.
const slowAfter = 10 * time.Second

// Stall is the unavailable pod that a workload most waits for.
type Stall struct {
	// Message is empty, and Since zero, if there is no such pod.
	Message string
	// Since is when the pod became unavailable.
	Since time.Time
	// RecheckAt is when another pod will count as slow; zero for never.
	RecheckAt time.Time

	// obstructed names the pod if its update cannot complete.
	obstructed string
}

// objectName finds whole names in a message, so that web-10 is not taken for web-1.
var objectName = regexp.MustCompile(`[a-z0-9][a-z0-9.-]*`)

// AddTo completes the message of a failure, which must not hide a pod that only its owner can free.
func (s Stall) AddTo(failure string) string {
	if s.obstructed == "" || slices.Contains(objectName.FindAllString(failure, -1), s.obstructed) {
		return failure
	}
	return failure + "; also waiting for " + s.Message
}

// FindStall prefers a pod with a fault to one that is only slow, and an updated pod to an old one.
func FindStall(goal *Goal, active Pods, now time.Time) Stall {
	unavailable := active.Filter((*Pod).IsUnavailable)
	slices.SortFunc(unavailable, func(a, b *Pod) int {
		return cmp.Or(
			TrueFirst(goal.IsUpdated(a), goal.IsUpdated(b)),
			TrueFirst(a.Owed == nil, b.Owed == nil),
			ByName(a, b),
		)
	})

	someAreStale := active.Any((*Pod).AwaitsRestart)
	var stall Stall
	var recheck timing.Alarm
	for _, pod := range unavailable {
		since, suspicion := UnavailableSince(pod), pod.suspicion(someAreStale)
		if fault := Fault(pod.Pod); fault != "" {
			stall = Stall{Message: fmt.Sprintf("pod %s: %s", pod.Name, fault) + suspicion, Since: since}
			break
		}
		tooSoon := recheck.WaitUntil(since.Add(slowAfter), now)
		// An update that cannot complete keeps its share of the budget, and so holds up the repair of any broken pod.
		obstructed := !tooSoon && pod.Progress.Obstacle != ""
		if obstructed || (!tooSoon && stall.Message == "") {
			stall = Stall{Message: fmt.Sprintf("pod %s: %s", pod.Name, Delay(pod)) + suspicion, Since: since}
		}
		if obstructed {
			stall.obstructed = pod.Name
			break
		}
	}
	stall.RecheckAt = recheck.Earliest()
	return stall
}

// UnavailableSince is when an unavailable pod last changed its state.
func UnavailableSince(pod *Pod) time.Time {
	enteredState, _ := time.Parse(time.RFC3339, pod.Annotations[v1alpha1.LifecycleTimestampAnnotation]) // or zero
	changes := []time.Time{pod.CreationTimestamp.Time, enteredState}
	if ready := podstate.Condition(pod.Pod, corev1.PodReady); ready != nil {
		changes = append(changes, ready.LastTransitionTime.Time)
	}
	return slices.MaxFunc(changes, time.Time.Compare)
}

// Fault returns what the scheduler or the kubelet reports as wrong, or "".
func Fault(pod *corev1.Pod) string {
	if c := podstate.Condition(pod, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionFalse {
		return WithDetail("not scheduled", c.Reason, c.Message)
	}
	return ContainerFault(pod)
}

// ContainerFault returns why the kubelet cannot start a container or keep it running, or "".
func ContainerFault(pod *corev1.Pod) string {
	if podstate.KubeletLags(pod) {
		return ""
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if fault := faultOf(pod, &status); fault != "" {
			return fault
		}
	}
	return ""
}

func faultOf(pod *corev1.Pod, status *corev1.ContainerStatus) string {
	waiting := status.State.Waiting
	if waiting == nil || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
		return exitFault(status)
	}
	// After a failed pull the kubelet also backs off from restarting, and calls that a crash loop.
	if waiting.Reason == "CrashLoopBackOff" && ranOnlyBeforeUpdate(pod, status) {
		if podstate.HasDaemonStops(pod) {
			return ""
		}
		return fmt.Sprintf("container %s has not started with image %s, and the kubelet is backing off; "+
			"look for ErrImagePull in the pod's events", status.Name, podstate.Container(&pod.Spec, status.Name).Image)
	}
	// That is how a container waits for its turn to launch.
	lacksConfig := waiting.Reason == "CreateContainerConfigError"
	if lacksConfig && strings.Contains(waiting.Message, launchorder.BarrierName(pod)) {
		return ""
	}
	fault := WithDetail("container "+status.Name+" is waiting", waiting.Reason, waiting.Message)
	if exit := status.LastTerminationState.Terminated; exit != nil && waiting.Reason == "CrashLoopBackOff" {
		fault += fmt.Sprintf("; it last exited with code %d", exit.ExitCode)
	}
	return fault
}

// exitFault passes over a first exit, which is what an update looks like. The second is the application's own.
func exitFault(status *corev1.ContainerStatus) string {
	ended := status.State.Terminated
	if ended == nil || ended.ExitCode == 0 || status.LastTerminationState.Terminated == nil {
		return ""
	}
	if ended.FinishedAt.Sub(ended.StartedAt.Time) >= slowAfter {
		return ""
	}
	return WithDetail(fmt.Sprintf("container %s keeps exiting with code %d", status.Name, ended.ExitCode), ended.Reason)
}

func ranOnlyBeforeUpdate(pod *corev1.Pod, status *corev1.ContainerStatus) bool {
	gate := podstate.Condition(pod, v1alpha1.InPlaceUpdateReady)
	if gate == nil || podstate.Container(&pod.Spec, status.Name) == nil {
		return false
	}
	// A gate that has opened ahead of the kubelet keeps the time of the drain.
	if gate.Status != corev1.ConditionFalse && !metav1.HasLabel(pod.ObjectMeta, v1alpha1.RestartingLabel) {
		return false
	}
	last := status.LastTerminationState.Terminated
	return last != nil && !last.StartedAt.After(gate.LastTransitionTime.Time)
}

// Delay says what an unavailable pod with no fault is waiting for.
func Delay(pod *Pod) string {
	switch hook := hookAwaitedBy(pod); {
	case hook != "":
		return fmt.Sprintf("in state %s, for its %s hook", pod.State, hook)
	case pod.IsReady():
		return "ready, but not yet for minReadySeconds"
	case pod.Spec.NodeName == "":
		return "not scheduled"
	case pod.Progress.Waiting != "":
		return pod.Progress.Waiting
	case pod.Progress.Phase == inplace.PhaseDraining:
		return "in its grace period"
	case pod.Progress.Phase == inplace.PhaseRestarting:
		return fmt.Sprintf("the kubelet on %s has not reported the updated containers as running", pod.Spec.NodeName)
	}
	if ready := podstate.Condition(pod.Pod, corev1.PodReady); ready != nil {
		return WithDetail("not ready", ready.Reason, ready.Message)
	}
	return fmt.Sprintf("the kubelet on %s has not reported it", pod.Spec.NodeName)
}

func hookAwaitedBy(pod *Pod) string {
	switch {
	case pod.State == v1alpha1.LifecycleStatePreparingUpdate, pod.State == v1alpha1.LifecycleStateUpdated:
		return "inPlaceUpdate"
	case pod.State == v1alpha1.LifecycleStatePreparingDelete:
		return "preDelete"
	case pod.State == v1alpha1.LifecycleStatePreparingNormal && pod.IsReady():
		return "preNormal"
	default:
		return ""
	}
}

// WithDetail returns "summary (detail: detail)", leaving out the details that are empty.
func WithDetail(summary string, details ...string) string {
	details = slices.DeleteFunc(details, func(detail string) bool { return detail == "" })
	if len(details) == 0 {
		return summary
	}
	return summary + " (" + strings.Join(details, ": ") + ")"
}
