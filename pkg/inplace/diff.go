package inplace

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// NotInPlaceError says which field keeps a change from going in place.
type NotInPlaceError struct {
	// Field is a path from the root of the template or pod, such as spec.containers[0].env.
	Field string
	// Cause completes a sentence that starts with the field.
	Cause string
}

func (e *NotInPlaceError) Error() string { return e.Field + " " + e.Cause }

func notInPlace(field, cause string) error {
	return &NotInPlaceError{
		Field: field,
		Cause: cause,
	}
}

// DefaultChange allows changes to the template's metadata, and to the images, CPU and
// memory of its containers and native sidecars, and to its pod-level CPU and memory.
func DefaultChange(from, to *corev1.PodTemplateSpec) (Change, error) {
	// reached is the old spec with all that can change in place. Whatever still differs from the new one cannot.
	reached := from.Spec.DeepCopy()
	change := metadataChange(from, to)
	if change.Annotations[berthv1alpha1.RecreatedAtAnnotation] != nil {
		return Change{}, notInPlace(annotationField(berthv1alpha1.RecreatedAtAnnotation), "asks for a new pod")
	}
	for _, container := range podstate.LongRunning(reached) {
		wanted := podstate.Container(&to.Spec, container.Name)
		if wanted == nil {
			continue
		}
		if container.Image != wanted.Image {
			container.Image = wanted.Image
			change.Images[container.Name] = wanted.Image
		}
		resize, possible := resourceChange(container.Resources, wanted.Resources)
		if !possible {
			continue
		}
		container.Resources = wanted.Resources
		if hasValues(resize) {
			change.Resources[container.Name] = resize
		}
	}
	if resize, possible := podResourceChange(&from.Spec, &to.Spec); possible {
		reached.Resources = to.Spec.Resources
		change.PodResources = resize
	}

	if field := podtemplate.FirstDifference(reached, &to.Spec); field != "" {
		return Change{}, notInPlace(field, "cannot change in place")
	}
	if err := change.checkResize(from, to); err != nil {
		return Change{}, err
	}
	return change, nil
}

// metadataChange returns the change of labels, annotations and finalizers, with room for the containers' changes.
func metadataChange(from, to *corev1.PodTemplateSpec) Change {
	change := Change{
		Images:      map[string]string{},
		Resources:   map[string]corev1.ResourceRequirements{},
		Labels:      entryChanges(from.Labels, to.Labels),
		Annotations: entryChanges(from.Annotations, to.Annotations),
		Finalizers:  map[string]bool{},
	}
	for _, finalizer := range slices.Concat(from.Finalizers, to.Finalizers) {
		had := slices.Contains(from.Finalizers, finalizer)
		wanted := slices.Contains(to.Finalizers, finalizer)
		if wanted != had {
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

// wholeTemplate returns the change that brings a pod to the template's images and metadata from any revision.
func wholeTemplate(template *corev1.PodTemplateSpec) Change {
	change := metadataChange(&corev1.PodTemplateSpec{}, template)
	for _, container := range podstate.LongRunning(&template.Spec) {
		change.Images[container.Name] = container.Image
	}
	return change
}
