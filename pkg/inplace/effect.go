package inplace

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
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
	// Resizes says that the CPU or memory of a container, or of the pod, changes.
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
	target := Target{
		Change:   c,
		Template: template,
	}
	return target.EffectOn(pod)
}

// EffectOn is Change.EffectOn with the target's template and RestartOn.
func (t Target) EffectOn(pod *corev1.Pod) Effect {
	if underWay(pod) {
		return t.effectOf(t.Change.withoutMetadataOf(pod), pod, stopOverrides{})
	}
	// Someone may have given the pod a new value by hand. Its containers still have the old one.
	return t.effectOf(t.Change, pod, stopOverrides{})
}

// stopOverrides overrules what a change's metadata says about stopping containers.
type stopOverrides struct {
	// owed names containers that stop whatever the change says.
	owed []string
	// spared names containers that the change does not stop.
	spared []string
}

func (t Target) effectOf(change Change, pod *corev1.Pod, overrides stopOverrides) Effect {
	podResize := change.podResizeOf(pod)
	effect := Effect{
		RestartAnnotation: t.restartAnnotationIn(change),
		Resizes:           hasValues(podResize),
	}
	for _, container := range podstate.LongRunning(&pod.Spec) {
		stopCause := ""
		if !slices.Contains(overrides.spared, container.Name) {
			stopCause = t.stopCause(change, effect.RestartAnnotation, &pod.Spec, container.Name)
		}
		stopCause = cmp.Or(stopCause, t.restartCauseOf(container.Name))
		byStop := stopCause != "" || slices.Contains(overrides.owed, container.Name)
		byImage := change.replacesImage(container)
		resizes, byOwnResize := resizeOf(container, change.Resources[container.Name])
		byResize := byOwnResize || namesRestartingResource(container, inheritedBy(container, podResize))

		if byStop {
			effect.stops = append(effect.stops, container.Name)
		}
		if byStop || byImage || byResize {
			effect.Restarts = append(effect.Restarts, container.Name)
		}
		effect.Resizes = effect.Resizes || resizes
		// For a new image the kubelet restarts the container by itself.
		if effect.NeedsDaemon == "" && !byImage {
			effect.NeedsDaemon = stopCause
		}
	}
	return effect
}

// restartCauseOf returns "" unless the caller has asked for the container's restart.
func (t Target) restartCauseOf(container string) string {
	if !slices.Contains(t.Restart, container) {
		return ""
	}
	return cmp.Or(t.RestartCause, "the request")
}

// restartAnnotationIn returns the field of the first annotation whose change restarts the containers, or "".
func (t Target) restartAnnotationIn(change Change) string {
	if len(change.Annotations) == 0 {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(change.Annotations)) {
		if strings.HasSuffix(key, berthv1alpha1.RestartContainerSuffix) {
			continue // that restarts only one
		}
		triggers := change.Annotations[key] != nil && restartTrigger.MatchString(key)
		if triggers || contentDigest.MatchString(key) || slices.Contains(t.RestartOn, key) {
			return annotationField(key)
		}
	}
	return ""
}

// stopCause returns the field for which the change's metadata makes a container restart, or "".
// It looks for the container in the template if there is one, and so passes over one that was injected.
func (t Target) stopCause(change Change, restartAnnotation string, spec *corev1.PodSpec, name string) string {
	if t.Template != nil {
		spec = &t.Template.Spec
	}
	container := podstate.Container(spec, name)
	if container == nil || len(change.Labels)+len(change.Annotations) == 0 {
		return ""
	}
	if restartAnnotation != "" {
		return restartAnnotation
	}
	if key := name + berthv1alpha1.RestartContainerSuffix; change.Annotations[key] != nil {
		return annotationField(key)
	}
	for i, env := range container.Env {
		if podtemplate.ReadsKey(env, change.Labels, change.Annotations) {
			return fmt.Sprintf("%s.env[%d]", podstate.FieldOf(spec, name), i)
		}
	}
	return ""
}

func annotationField(key string) string { return fmt.Sprintf("metadata.annotations['%s']", key) }
