package simnode

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// Describe writes the runtime's state into the pod's status.
func (p *Pod) Describe(pod *corev1.Pod, behaviour Behaviour, now time.Time) {
	status := &pod.Status
	if !behaviour.NoObservedGeneration {
		status.ObservedGeneration = pod.Generation
	}
	status.PodIP, status.PodIPs = p.ip, []corev1.PodIP{{IP: p.ip}}

	probesPass := behaviour.Unready == nil || !behaviour.Unready(pod)
	created, unready := true, []string(nil)
	report := func(specs []corev1.Container, runOnce func(corev1.Container) bool) (statuses []corev1.ContainerStatus) {
		for _, spec := range specs {
			s := p.container(&spec).status
			s.Ready = s.State.Running != nil && probesPass
			if running := s.State.Running; running != nil && runOnce(spec) {
				s.Ready, s.State = true, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
					Reason: "Completed", ContainerID: s.ContainerID, StartedAt: running.StartedAt, FinishedAt: running.StartedAt,
				}}
			}
			if created = created && s.ContainerID != ""; !s.Ready {
				unready = append(unready, spec.Name)
			}
			statuses = append(statuses, s)
		}
		return statuses
	}
	status.InitContainerStatuses = report(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy == nil })
	status.ContainerStatuses = report(pod.Spec.Containers, func(corev1.Container) bool { return false })
	if created {
		status.Phase = corev1.PodRunning
	}

	ready := corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}
	if len(unready) > 0 {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready)
	}
	if behaviour.Reject != nil && behaviour.Reject(pod) {
		status.Phase, status.Reason, status.Message = corev1.PodFailed, "Evicted", "The node was low on memory."
		ready.Status, ready.Reason = corev1.ConditionFalse, "PodFailed"
	}
	now = now.Truncate(time.Second)
	podstate.SetCondition(pod, ready, now)
	ready.Type = corev1.PodReady
	for _, gate := range pod.Spec.ReadinessGates {
		if ready.Status == corev1.ConditionTrue && !podstate.Is(pod, gate.ConditionType, corev1.ConditionTrue) {
			ready.Status, ready.Reason = corev1.ConditionFalse, "ReadinessGatesNotReady"
		}
	}
	podstate.SetCondition(pod, ready, now)
}
