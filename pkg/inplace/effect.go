package inplace

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Effect is what a change does to one pod's containers.
type Effect struct {
	// Restarts names the containers that restart, in the pod's order.
	Restarts []string
	// Resizes says that CPU or memory changes.
	Resizes bool
	// NeedsDaemon is the field that calls for a restart which only Berth's daemon on the
	// pod's node can cause: a variable whose label changes, or the restarted-at annotation.
	NeedsDaemon string

	// stops are the containers that must restart even if their images stay.
	stops []string
}

// Disturbs reports whether the change touches any container.
func (e Effect) Disturbs() bool { return len(e.Restarts) > 0 || e.Resizes }

// EffectOn compares the change with the live pod. Given the new template, it leaves alone
// the containers that others have injected.
func (c Change) EffectOn(pod *corev1.Pod, template *corev1.PodTemplateSpec) Effect {
	return c.effectOn(pod, template, nil)
}

// effectOn also counts the stops that an earlier change has yet to make.
func (c Change) effectOn(pod *corev1.Pod, template *corev1.PodTemplateSpec, owedStops []string) (e Effect) {
	metadata := Change{Labels: differing(pod.Labels, c.Labels), Annotations: differing(pod.Annotations, c.Annotations)}
	for _, container := range podstate.LongRunning(&pod.Spec) {
		image, named := c.Images[container.Name]
		byKubelet := named && image != container.Image
		resizes, restartsToResize := resizeOf(container, c.Resources[container.Name])
		cause := metadata.stopCause(template, &pod.Spec, container.Name)
		if cause != "" || slices.Contains(owedStops, container.Name) {
			e.stops = append(e.stops, container.Name)
		}
		if byKubelet || restartsToResize || slices.Contains(e.stops, container.Name) {
			e.Restarts = append(e.Restarts, container.Name)
		}
		if e.Resizes = e.Resizes || resizes; e.NeedsDaemon == "" && !byKubelet {
			e.NeedsDaemon = cause
		}
	}
	return e
}

// differing returns the changes that the entries do not have already.
func differing(entries map[string]string, changes map[string]*string) (left map[string]*string) {
	for key, value := range changes {
		if old, found := entries[key]; (value == nil && found) || (value != nil && (!found || old != *value)) {
			left = merged(left, map[string]*string{key: value})
		}
	}
	return left
}

// stopCause returns the field for which the change's metadata makes a container restart, or "".
func (c Change) stopCause(template *corev1.PodTemplateSpec, spec *corev1.PodSpec, name string) string {
	if template != nil {
		spec = &template.Spec
	}
	container := podstate.Container(spec, name)
	if container == nil || len(c.Labels)+len(c.Annotations) == 0 {
		return ""
	}
	if c.Annotations[v1alpha1.RestartedAtAnnotation] != nil {
		return fmt.Sprintf("metadata.annotations['%s']", v1alpha1.RestartedAtAnnotation)
	}
	if i := slices.IndexFunc(container.Env, c.feeds); i >= 0 {
		return fmt.Sprintf("%s.env[%d]", podstate.FieldOf(spec, name), i)
	}
	return ""
}

// feeds reports whether the variable takes its value from a key that the change touches.
func (c Change) feeds(env corev1.EnvVar) bool {
	if env.ValueFrom == nil || env.ValueFrom.FieldRef == nil {
		return false
	}
	source, key, _ := strings.Cut(strings.TrimSuffix(env.ValueFrom.FieldRef.FieldPath, "']"), "['")
	_, label := c.Labels[key]
	_, annotation := c.Annotations[key]
	return (source == "metadata.labels" && label) || (source == "metadata.annotations" && annotation)
}

// drains reports whether the effect needs the pod out of service.
func (t Target) drains(e Effect) bool {
	return slices.ContainsFunc(e.Restarts, func(name string) bool { return !slices.Contains(t.NoDrain, name) })
}

// ContainersToStop names the containers whose running instances the node's daemon should
// stop, so that the kubelet starts them anew. An instance is named until the status shows another.
func ContainersToStop(pod *corev1.Pod) (names []string) {
	state := readRecord[stateRecord](pod, stateKey)
	if state == nil || !underWay(pod) {
		return nil
	}
	for _, container := range podstate.LongRunning(&pod.Spec) {
		if state.Baselines[container.Name].awaitsDaemon(container, podstate.ContainerStatus(pod, container.Name)) {
			names = append(names, container.Name)
		}
	}
	return names
}

// PlannedRestarts counts the container restarts that in-place updates have asked of the pod.
func PlannedRestarts(pod *corev1.Pod) int32 {
	if state := readRecord[stateRecord](pod, stateKey); state != nil {
		return state.PlannedRestarts
	}
	return 0
}
