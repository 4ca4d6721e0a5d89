package inplace

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
)

var (
	// restartTrigger matches the keys that tools set to ask for one restart. Removing one asks for nothing.
	restartTrigger = regexp.MustCompile(
		`(?i)restarted-?at$|^reloader\.stakater\.com/last-reloaded-from$|^cattle\.io/timestamp$|^rollme$`)
	// contentDigest matches the keys that stand for configuration, such as checksum/config or configHash,
	// but not vault.hashicorp.com/role.
	contentDigest = regexp.MustCompile(`(?i)checksum|hash([^a-z]|$)|sha256`)
)

// Effect is what a change does to one pod's containers.
type Effect struct {
	// Restarts names the containers that restart, in the pod's order.
	Restarts []string
	// Resizes says that CPU or memory changes.
	Resizes bool
	// NeedsDaemon is the field that calls for a restart which only Berth's daemon on the
	// pod's node can cause: a variable whose label changes, or an annotation that restarts.
	NeedsDaemon string
	// RestartAnnotation is the field of an annotation that changes in order to restart the containers.
	RestartAnnotation string

	// stops are the containers that must restart even if their images stay.
	stops []string
}

// Disturbs reports whether the change touches any container.
func (e Effect) Disturbs() bool { return len(e.Restarts) > 0 || e.Resizes }

// EffectOn compares the change with the live pod. Given the new template, it leaves alone
// the containers that others have injected.
func (c Change) EffectOn(pod *corev1.Pod, template *corev1.PodTemplateSpec) Effect {
	return Target{Change: c, Template: template}.EffectOn(pod)
}

// EffectOn is Change.EffectOn with the target's template and RestartOn.
func (t Target) EffectOn(pod *corev1.Pod) Effect {
	if underWay(pod) {
		return t.effectOf(t.Change.withoutMetadataOf(pod), pod, stopList{})
	}
	// Someone may have given the pod a new value by hand. Its containers still have the old one.
	return t.effectOf(t.Change, pod, stopList{})
}

// stopList overrules what a change's metadata says about stopping containers.
type stopList struct {
	owed, spared []string
}

func (t Target) effectOf(c Change, pod *corev1.Pod, stops stopList) Effect {
	e := Effect{RestartAnnotation: t.restartAnnotationIn(c)}
	for _, container := range podstate.LongRunning(&pod.Spec) {
		cause := ""
		if !slices.Contains(stops.spared, container.Name) {
			cause = t.stopCause(c, e.RestartAnnotation, &pod.Spec, container.Name)
		}
		stopped := cause != "" || slices.Contains(stops.owed, container.Name)
		if stopped {
			e.stops = append(e.stops, container.Name)
		}
		byKubelet := c.replacesImage(container)
		resizes, byResize := resizeOf(container, c.Resources[container.Name])
		if byKubelet || byResize || stopped {
			e.Restarts = append(e.Restarts, container.Name)
		}
		e.Resizes = e.Resizes || resizes
		if e.NeedsDaemon == "" && !byKubelet {
			e.NeedsDaemon = cause
		}
	}
	return e
}

func (c Change) replacesImage(container *corev1.Container) bool {
	image, named := c.Images[container.Name]
	return named && image != container.Image
}

// withoutMetadataOf drops the labels and annotations that the pod has already, as it does after a revert.
func (c Change) withoutMetadataOf(pod *corev1.Pod) Change {
	c.Labels = differing(pod.Labels, c.Labels)
	c.Annotations = differing(pod.Annotations, c.Annotations)
	return c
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

func (t Target) restartAnnotationIn(c Change) string {
	if len(c.Annotations) == 0 {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(c.Annotations)) {
		triggers := c.Annotations[key] != nil && restartTrigger.MatchString(key)
		if triggers || contentDigest.MatchString(key) || slices.Contains(t.RestartOn, key) {
			return fmt.Sprintf("metadata.annotations['%s']", key)
		}
	}
	return ""
}

// stopCause returns the field for which the change's metadata makes a container restart, or "".
func (t Target) stopCause(c Change, restartAnnotation string, spec *corev1.PodSpec, name string) string {
	if t.Template != nil {
		spec = &t.Template.Spec
	}
	container := podstate.Container(spec, name)
	if container == nil || len(c.Labels)+len(c.Annotations) == 0 {
		return ""
	}
	if restartAnnotation != "" {
		return restartAnnotation
	}
	for i, env := range container.Env {
		if podtemplate.ReadsKey(env, c.Labels, c.Annotations) {
			return fmt.Sprintf("%s.env[%d]", podstate.FieldOf(spec, name), i)
		}
	}
	return ""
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

// AdmittedImages returns the Target.AdmittedImages of the pod's latest update.
func AdmittedImages(pod *corev1.Pod) map[string]string {
	if state := readRecord[stateRecord](pod, stateKey); state != nil {
		return state.AdmittedImages
	}
	return nil
}
