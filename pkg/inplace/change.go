package inplace

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// Change is what an in-place update does to a pod. What it does not name stays as it is.
type Change struct {
	// Images maps container names to their new images.
	Images map[string]string
	// Resources maps container names to the CPU and memory values that change.
	Resources map[string]corev1.ResourceRequirements
	// PodResources has the pod-level CPU and memory values that change, in spec.resources.
	PodResources corev1.ResourceRequirements
	// Labels and Annotations map keys to their new values; nil removes the key.
	Labels, Annotations map[string]*string
	// Finalizers maps a finalizer to whether the pod gains or loses it.
	Finalizers map[string]bool
}

// ApplyTo edits the pod, all but its resources, which have a subresource of their own.
// It passes over containers that the pod does not have.
func (c Change) ApplyTo(pod *corev1.Pod) {
	for name, image := range c.Images {
		if container := podstate.Container(&pod.Spec, name); container != nil {
			container.Image = image
		}
	}
	pod.Labels = withEntries(pod.Labels, c.Labels)
	pod.Annotations = withEntries(pod.Annotations, c.Annotations)
	for _, finalizer := range slices.Sorted(maps.Keys(c.Finalizers)) {
		if !c.Finalizers[finalizer] {
			pod.Finalizers = slices.DeleteFunc(pod.Finalizers, func(f string) bool { return f == finalizer })
		} else if !slices.Contains(pod.Finalizers, finalizer) {
			pod.Finalizers = append(pod.Finalizers, finalizer)
		}
	}
}

// Resize edits the pod's resources.
func (c Change) Resize(pod *corev1.Pod) {
	for name, values := range c.Resources {
		if container := podstate.Container(&pod.Spec, name); container != nil {
			container.Resources = withValues(container.Resources, values)
		}
	}
	if values := c.podResizeOf(pod); hasValues(values) {
		pod.Spec.Resources = new(withValues(ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{}), values))
	}
}

// HasPodResources reports whether the change names any pod-level value.
func (c Change) HasPodResources() bool { return hasValues(c.PodResources) }

// alters reports whether ApplyTo would change the pod.
func (c Change) alters(pod *corev1.Pod) bool {
	for finalizer, wanted := range c.Finalizers {
		if wanted != slices.Contains(pod.Finalizers, finalizer) {
			return true
		}
	}
	left := c.withoutMetadataOf(pod)
	if len(left.Labels)+len(left.Annotations) > 0 {
		return true
	}
	return slices.ContainsFunc(podstate.LongRunning(&pod.Spec), c.replacesImage)
}

// names reports whether the change has an image or resources for the container.
func (c Change) names(container string) bool {
	_, hasImage := c.Images[container]
	_, hasResources := c.Resources[container]
	return hasImage || hasResources
}

// valuesFor returns the CPU and memory values that the change gives a container: its own, and those it inherits.
func (c Change) valuesFor(container *corev1.Container) corev1.ResourceRequirements {
	own := c.Resources[container.Name]
	if !c.HasPodResources() {
		return own
	}
	return withValues(inheritedBy(container, c.PodResources), own)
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
func differing(entries map[string]string, changes map[string]*string) map[string]*string {
	var left map[string]*string
	for key, value := range changes {
		if !hasEntry(entries, key, value) {
			left = merged(left, map[string]*string{key: value})
		}
	}
	return left
}

// hasEntry reports whether the key has this value or, for nil, is absent.
func hasEntry(entries map[string]string, key string, value *string) bool {
	old, found := entries[key]
	if value == nil {
		return !found
	}
	return found && old == *value
}

// withEntries makes the changes in the entries themselves, unless those are nil.
func withEntries(entries map[string]string, changes map[string]*string) map[string]string {
	if entries == nil {
		entries = map[string]string{}
	}
	for key, value := range changes {
		if value == nil {
			delete(entries, key)
		} else {
			entries[key] = *value
		}
	}
	return entries
}

// then returns the change that c and next make together.
func (c Change) then(next Change) Change {
	return Change{
		Images:       merged(c.Images, next.Images),
		Resources:    mergedResources(c.Resources, next.Resources),
		PodResources: withValues(c.PodResources, next.PodResources),
		Labels:       merged(c.Labels, next.Labels),
		Annotations:  merged(c.Annotations, next.Annotations),
		Finalizers:   merged(c.Finalizers, next.Finalizers),
	}
}

// merged returns a new map of both maps' entries, in which the second's win.
func merged[V any](first, second map[string]V) map[string]V {
	both := make(map[string]V, len(first)+len(second))
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}
