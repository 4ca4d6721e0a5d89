package clonesetplan

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

var (
	// The controller overwrites these, so a selector on one would lose its pods.
	managedLabels = []string{
		v1alpha1.InstanceIDLabel, v1alpha1.LifecycleStateLabel,
		appsv1.ControllerRevisionHashLabelKey, appsv1.DefaultDeploymentUniqueLabelKey,
	}
	// In a template, these would put every pod in a state that it cannot leave.
	perPodLabels      = []string{v1alpha1.InstanceIDLabel, v1alpha1.SpecifiedDeleteLabel, v1alpha1.LifecycleStateLabel}
	perPodAnnotations = []string{v1alpha1.InPlaceUpdateGraceAnnotation, v1alpha1.SurgeAnnotation}
)

// Validate returns what is wrong with a spec that the CRD's schema accepted, or "".
func Validate(spec *v1alpha1.CloneSetSpec) string {
	if spec.DecodeError != "" {
		return "spec cannot be decoded: " + spec.DecodeError
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	if err != nil {
		return "spec.selector: " + err.Error()
	}
	if spec.Selector == nil || selector.Empty() {
		return "spec.selector must not be empty"
	}
	if podLabels := labels.Set(spec.Template.Labels); !selector.Matches(podLabels) {
		return fmt.Sprintf("spec.selector (%s) does not match spec.template.metadata.labels (%s)", selector, podLabels)
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if slices.Contains(managedLabels, requirement.Key()) {
			return fmt.Sprintf("spec.selector must not use %s, which the controller sets", requirement.Key())
		}
	}
	for _, key := range perPodLabels {
		if _, found := spec.Template.Labels[key]; found {
			return fmt.Sprintf("spec.template.metadata.labels must not hold %s, which belongs on single pods", key)
		}
	}
	for _, key := range perPodAnnotations {
		if _, found := spec.Template.Annotations[key]; found {
			return fmt.Sprintf("spec.template.metadata.annotations must not hold %s, which belongs on single pods", key)
		}
	}
	return ""
}

// unsupportedFields lists what the spec sets and this release does not act on.
func unsupportedFields(spec *v1alpha1.CloneSetSpec) (fields []string) {
	add := func(set bool, field string) {
		if set {
			fields = append(fields, field)
		}
	}
	add(len(spec.VolumeClaimTemplates) > 0, "spec.volumeClaimTemplates")
	add(spec.Lifecycle != nil && *spec.Lifecycle != v1alpha1.Lifecycle{}, "spec.lifecycle")
	add(spec.ProgressDeadlineSeconds != nil, "spec.progressDeadlineSeconds")
	add(spec.UpdateStrategy.PriorityStrategy != nil, "spec.updateStrategy.priorityStrategy")
	add(len(spec.UpdateStrategy.ScatterStrategy) > 0, "spec.updateStrategy.scatterStrategy")
	return fields
}
