package simnode

import (
	"fmt"
	"slices"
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
	status.PodIP = p.ip
	status.PodIPs = []corev1.PodIP{{IP: p.ip}}

	probesPass := behaviour.Unready == nil || !behaviour.Unready(pod)
	p.describeContainers(pod, probesPass)
	containers := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
	neverCreated := func(c corev1.ContainerStatus) bool { return c.ContainerID == "" }
	if !slices.ContainsFunc(containers, neverCreated) {
		status.Phase = corev1.PodRunning
	}

	ready := containersReady(containers)
	if behaviour.Reject != nil && behaviour.Reject(pod) {
		status.Phase = corev1.PodFailed
		status.Reason = "Evicted"
		status.Message = "The node was low on memory."
		ready.Status = corev1.ConditionFalse
		ready.Reason = "PodFailed"
	}
	now = now.Truncate(time.Second)
	podstate.SetCondition(pod, ready, now)
	podstate.SetCondition(pod, podReady(pod, ready), now)
}

func (p *Pod) describeContainers(pod *corev1.Pod, probesPass bool) {
	var initContainers, containers []corev1.ContainerStatus
	for _, spec := range pod.Spec.InitContainers {
		status := p.containerStatus(&spec, probesPass)
		if runsOnce := spec.RestartPolicy == nil; runsOnce && status.State.Running != nil {
			status = completed(status)
		}
		initContainers = append(initContainers, status)
	}
	for _, spec := range pod.Spec.Containers {
		containers = append(containers, p.containerStatus(&spec, probesPass))
	}
	pod.Status.InitContainerStatuses = initContainers
	pod.Status.ContainerStatuses = containers
}

func (p *Pod) containerStatus(spec *corev1.Container, probesPass bool) corev1.ContainerStatus {
	status := p.container(spec).status
	status.Ready = status.State.Running != nil && probesPass
	return status
}

// completed is the status of a running container that succeeded in the moment when it started.
func completed(status corev1.ContainerStatus) corev1.ContainerStatus {
	startedAt := status.State.Running.StartedAt
	status.Ready = true
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		Reason:      "Completed",
		ContainerID: status.ContainerID,
		StartedAt:   startedAt,
		FinishedAt:  startedAt,
	}}
	return status
}

func containersReady(containers []corev1.ContainerStatus) corev1.PodCondition {
	var unready []string
	for _, container := range containers {
		if !container.Ready {
			unready = append(unready, container.Name)
		}
	}
	if len(unready) == 0 {
		return corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}
	}
	return corev1.PodCondition{
		Type:    corev1.ContainersReady,
		Status:  corev1.ConditionFalse,
		Reason:  "ContainersNotReady",
		Message: fmt.Sprintf("containers with unready status: %v", unready),
	}
}

// podReady says what ContainersReady says, unless that is true and a readiness gate is not.
func podReady(pod *corev1.Pod, containersReady corev1.PodCondition) corev1.PodCondition {
	ready := containersReady
	ready.Type = corev1.PodReady
	isClosed := func(gate corev1.PodReadinessGate) bool {
		return !podstate.Is(pod, gate.ConditionType, corev1.ConditionTrue)
	}
	if ready.Status == corev1.ConditionTrue && slices.ContainsFunc(pod.Spec.ReadinessGates, isClosed) {
		ready.Status = corev1.ConditionFalse
		ready.Reason = "ReadinessGatesNotReady"
	}
	return ready
}
