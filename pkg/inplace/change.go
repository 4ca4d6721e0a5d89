package inplace

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
)

// Change is what an in-place update does to a pod. What it does not name stays as it is.
type Change struct {
	// Images maps container names to their new images.
	Images map[string]string
	// Resources maps container names to the CPU and memory values that change.
	Resources map[string]corev1.ResourceRequirements
	// Labels and Annotations map keys to their new values; nil removes the key.
	Labels, Annotations map[string]*string
	// Finalizers maps a finalizer to whether the pod gains or loses it.
	Finalizers map[string]bool
}

// NotInPlaceError says which field keeps a change from going in place.
type NotInPlaceError struct {
	// Field is a path from the root of the template or pod, such as spec.containers[0].env.
	Field string
	// Cause completes a sentence that starts with the field.
	Cause string
}

func (e *NotInPlaceError) Error() string { return e.Field + " " + e.Cause }

// DefaultChange allows changes to the template's metadata, and to the images, CPU and
// memory of its containers and native sidecars.
func DefaultChange(from, to *corev1.PodTemplateSpec) (Change, error) {
	change := metadataChange(from, to)
	rest := from.Spec.DeepCopy()
	for _, container := range podstate.LongRunning(rest) {
		wanted := podstate.Container(&to.Spec, container.Name)
		if wanted == nil {
			continue
		}
		if container.Image != wanted.Image {
			container.Image, change.Images[container.Name] = wanted.Image, wanted.Image
		}
		if resize, possible := resourceChange(container.Resources, wanted.Resources); possible {
			if container.Resources = wanted.Resources; len(resize.Requests)+len(resize.Limits) > 0 {
				change.Resources[container.Name] = resize
			}
		}
	}
	if field := podtemplate.FirstDifference(rest, &to.Spec); field != "" {
		return Change{}, &NotInPlaceError{field, "cannot change in place"}
	}
	if err := change.checkResize(from, to); err != nil {
		return Change{}, err
	}
	return change, nil
}

func metadataChange(from, to *corev1.PodTemplateSpec) Change {
	change := Change{
		Images:      map[string]string{},
		Resources:   map[string]corev1.ResourceRequirements{},
		Labels:      entryChanges(from.Labels, to.Labels),
		Annotations: entryChanges(from.Annotations, to.Annotations),
		Finalizers:  map[string]bool{},
	}
	for _, finalizer := range slices.Concat(from.Finalizers, to.Finalizers) {
		if wanted := slices.Contains(to.Finalizers, finalizer); wanted != slices.Contains(from.Finalizers, finalizer) {
			change.Finalizers[finalizer] = wanted
		}
	}
	return change
}

func entryChanges(from, to map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key := range from {
		if _, kept := to[key]; !kept {
			changes[key] = nil
		}
	}
	for key, value := range to {
		if old, found := from[key]; !found || old != value {
			changes[key] = &value
		}
	}
	return changes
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

// alters reports whether ApplyTo would change the pod.
func (c Change) alters(pod *corev1.Pod) bool {
	for finalizer, wanted := range c.Finalizers {
		if wanted != slices.Contains(pod.Finalizers, finalizer) {
			return true
		}
	}
	left := c.withoutMetadataOf(pod)
	return len(left.Labels)+len(left.Annotations) > 0 || slices.ContainsFunc(podstate.LongRunning(&pod.Spec), c.replacesImage)
}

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
		Images:      merged(c.Images, next.Images),
		Resources:   mergedResources(c.Resources, next.Resources),
		Labels:      merged(c.Labels, next.Labels),
		Annotations: merged(c.Annotations, next.Annotations),
		Finalizers:  merged(c.Finalizers, next.Finalizers),
	}
}

func merged[V any](first, second map[string]V) map[string]V {
	both := make(map[string]V, len(first)+len(second))
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

// wholeTemplate returns the change that brings a pod to the template's images and metadata from any revision.
func wholeTemplate(template *corev1.PodTemplateSpec) Change {
	change := metadataChange(&corev1.PodTemplateSpec{}, template)
	for _, container := range podstate.LongRunning(&template.Spec) {
		change.Images[container.Name] = container.Image
	}
	return change
}
