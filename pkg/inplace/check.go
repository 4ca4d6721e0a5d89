package inplace

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
)

// backOffMemory is how long a container must run before the kubelet forgets that it was restarted.
const backOffMemory = 10 * time.Minute

// Check returns a *NotInPlaceError if this pod cannot go to the target.
func Check(pod *corev1.Pod, target Target) error {
	effect := target.EffectOn(pod)
	if err := checkGate(pod, target, effect); err != nil {
		return err
	}
	if err := checkInitContainers(target, effect); err != nil {
		return err
	}
	if err := checkRestartPolicies(pod, effect); err != nil {
		return err
	}
	if err := checkPodResize(pod, target); err != nil {
		return err
	}
	return checkSidecarImages(pod, target.Change)
}

// checkPodResize refuses to change pod-level resources where the kubelet would not follow, or where that would
// resize a container before its turn.
func checkPodResize(pod *corev1.Pod, target Target) error {
	// A pod on its way back has no other way.
	if target.Abandon || !hasValues(target.Change.podResizeOf(pod)) {
		return nil
	}
	if !hasPodResources(&pod.Spec) {
		return notInPlace(podResourcesField, "cannot be added in place")
	}
	// Only a kubelet that can resize them reports them. One that has yet to report the pod gets it with the new values.
	if len(pod.Status.ContainerStatuses) > 0 && pod.Status.Resources == nil {
		return notInPlace(podResourcesField, "changes in place only with a kubelet that resizes pod-level resources")
	}
	planned := update{
		target:  target,
		pending: target.Change,
	}
	_, later := planned.splitByPriority(pod)
	for _, name := range later {
		container := podstate.Container(&pod.Spec, name)
		if namesRestartingResource(container, target.Change.valuesFor(container)) {
			return notInPlace(podResourcesField, "would restart container "+name+" ahead of its launch priority")
		}
	}
	return nil
}

// checkGate refuses to drain a pod that has no readiness gate to do it with.
func checkGate(pod *corev1.Pod, target Target, effect Effect) error {
	if !podstate.HasGate(pod, gate) && target.drains(effect) {
		return notInPlace("spec.readinessGates", "lacks "+string(gate)+", so the pod cannot be drained")
	}
	return nil
}

// checkInitContainers refuses a restart for new configuration that an init container would not read again.
func checkInitContainers(target Target, effect Effect) error {
	if effect.RestartAnnotation == "" || target.Template == nil {
		return nil
	}
	if field := podtemplate.ConfigurationReadOnce(&target.Template.Spec); field != "" {
		return notInPlace(field, "reads configuration once, so "+effect.RestartAnnotation+" needs a new pod")
	}
	return nil
}

// checkRestartPolicies refuses to stop a container that the kubelet may not start again.
func checkRestartPolicies(pod *corev1.Pod, effect Effect) error {
	for _, name := range effect.Restarts {
		if field := ownRestartPolicy(podstate.Container(&pod.Spec, name)); field != "" {
			return notInPlace(podstate.FieldOf(&pod.Spec, name)+field, "may keep the container from starting again")
		}
	}
	return nil
}

// checkSidecarImages refuses a new image for a native sidecar, unless the kubelet is known to follow it.
// The kubelet of 1.30 leaves a sidecar running with its old image. Reporting
// observedGeneration is the one sign on a pod that its kubelet is recent enough.
func checkSidecarImages(pod *corev1.Pod, change Change) error {
	if pod.Spec.NodeName == "" || pod.Status.ObservedGeneration > 0 {
		return nil
	}
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		if change.replacesImage(container) {
			field := podstate.FieldOf(&pod.Spec, container.Name) + ".image"
			return notInPlace(field, "changes in place only with a kubelet of 1.34 or later")
		}
	}
	return nil
}

// ownRestartPolicy returns the field with which a container overrules its pod's restart policy, or "".
func ownRestartPolicy(container *corev1.Container) string {
	switch {
	case container.RestartPolicy != nil && *container.RestartPolicy != corev1.ContainerRestartPolicyAlways:
		return ".restartPolicy"
	case len(container.RestartPolicyRules) > 0:
		return ".restartPolicyRules"
	default:
		return ""
	}
}

// WouldBackOff names a container that the kubelet would be slow to start again after this update, or "".
//
// The kubelet takes a stop by the daemon for a crash. It restarts a container at once the first time,
// and then after 10, 20, 40, … 300 seconds. A new image starts that count afresh.
func WouldBackOff(pod *corev1.Pod, target Target, now time.Time) string {
	for _, name := range target.EffectOn(pod).stops {
		status := podstate.ContainerStatus(pod, name)
		if status.RestartCount == 0 || target.Change.replacesImage(podstate.Container(&pod.Spec, name)) {
			continue
		}
		if running := status.State.Running; running == nil || now.Sub(running.StartedAt.Time) < backOffMemory {
			return name
		}
	}
	return ""
}
