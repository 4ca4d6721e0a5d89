package plan

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// These are also the CRD's limits, which a spec stored under another schema may exceed.
const (
	mostReplicas = 150_000
	// mostTerms bounds each list that a sync goes through for every pod.
	mostTerms = 100
)

// mostPriorityMatches bounds the labels, expressions and values of all weightPriority terms together.
const mostPriorityMatches = 5000

var (
	// The controller overwrites these, so a selector on one would lose its pods.
	managedLabels = []string{
		v1alpha1.InstanceIDLabel, v1alpha1.LifecycleStateLabel,
		appsv1.ControllerRevisionHashLabelKey, appsv1.DefaultDeploymentUniqueLabelKey,
	}
	// In a template, these would put every pod in a state that it cannot leave.
	perPodLabels      = []string{v1alpha1.InstanceIDLabel, v1alpha1.SpecifiedDeleteLabel, v1alpha1.LifecycleStateLabel}
	perPodAnnotations = []string{
		v1alpha1.InPlaceUpdateGraceAnnotation, v1alpha1.AbandonedUpdateAnnotation, v1alpha1.SurgeAnnotation,
		v1alpha1.LaunchProgressAnnotation, v1alpha1.LaunchCompletedAnnotation,
	}
)

// Validate returns what is wrong with a spec that the CRD's schema accepted, or "".
func Validate(spec *v1alpha1.CloneSetSpec) string {
	if spec.DecodeError != "" {
		return "spec cannot be decoded: " + spec.DecodeError
	}
	if spec.Replicas != nil && *spec.Replicas > mostReplicas {
		return fmt.Sprintf("spec.replicas is %d, and the limit is %d", *spec.Replicas, mostReplicas)
	}
	if problem := validateSizes(spec); problem != "" {
		return problem
	}
	return cmp.Or(
		validateSelector(spec),
		validateTemplateKeys(&spec.Template),
		validateClaimTemplates(spec.VolumeClaimTemplates),
		validatePriority(spec.UpdateStrategy.PriorityStrategy),
	)
}

func validateSelector(spec *v1alpha1.CloneSetSpec) string {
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
	return ""
}

func validateTemplateKeys(template *corev1.PodTemplateSpec) string {
	for _, key := range perPodLabels {
		if _, found := template.Labels[key]; found {
			return fmt.Sprintf("spec.template.metadata.labels must not hold %s, which belongs on single pods", key)
		}
	}
	for _, key := range perPodAnnotations {
		if _, found := template.Annotations[key]; found {
			return fmt.Sprintf("spec.template.metadata.annotations must not hold %s, which belongs on single pods", key)
		}
	}
	return ""
}

// validateSizes leaves out the selector, which cannot be edited to fit, and podsToDelete, which shrinks by itself.
func validateSizes(spec *v1alpha1.CloneSetSpec) string {
	type size struct {
		field          string
		entries, limit int
	}
	sizes := []size{
		{"volumeClaimTemplates", len(spec.VolumeClaimTemplates), mostTerms},
		{"updateStrategy.scatterStrategy", len(spec.UpdateStrategy.ScatterStrategy), mostTerms},
	}
	if priority := spec.UpdateStrategy.PriorityStrategy; priority != nil {
		const field = "updateStrategy.priorityStrategy."
		matches := countMatches(priority.WeightPriority)
		sizes = append(sizes,
			size{field + "orderPriority", len(priority.OrderPriority), mostTerms},
			size{field + "weightPriority[*].matchSelector", matches, mostPriorityMatches},
		)
	}
	addHook := func(name string, hook *v1alpha1.LifecycleHook) {
		if hook != nil {
			sizes = append(sizes,
				size{"lifecycle." + name + ".labelsHandler", len(hook.LabelsHandler), mostTerms},
				size{"lifecycle." + name + ".finalizersHandler", len(hook.FinalizersHandler), mostTerms},
			)
		}
	}
	if lifecycle := spec.Lifecycle; lifecycle != nil {
		addHook("preNormal", lifecycle.PreNormal)
		addHook("inPlaceUpdate", lifecycle.InPlaceUpdate)
		addHook("preDelete", lifecycle.PreDelete)
	}
	for _, s := range sizes {
		if s.entries > s.limit {
			return fmt.Sprintf("spec.%s has %d entries, and the limit is %d", s.field, s.entries, s.limit)
		}
	}
	return ""
}

func countMatches(terms []v1alpha1.UpdatePriorityWeightTerm) (matches int) {
	for _, term := range terms {
		matches += len(term.MatchSelector.MatchLabels)
		for _, expression := range term.MatchSelector.MatchExpressions {
			matches += max(len(expression.Values), 1)
		}
	}
	return matches
}

func validateClaimTemplates(templates []corev1.PersistentVolumeClaim) string {
	for i, template := range templates {
		if len(validation.IsDNS1123Label(template.Name)) > 0 || hasTemplate(templates[:i], template.Name) {
			return fmt.Sprintf("spec.volumeClaimTemplates[%d].metadata.name (%q) must be a unique, valid volume name",
				i, template.Name)
		}
	}
	return ""
}

func validatePriority(strategy *v1alpha1.UpdatePriorityStrategy) string {
	if strategy == nil {
		return ""
	}
	for i, term := range strategy.WeightPriority {
		if _, err := metav1.LabelSelectorAsSelector(&term.MatchSelector); err != nil {
			return fmt.Sprintf("spec.updateStrategy.priorityStrategy.weightPriority[%d].matchSelector: %v", i, err)
		}
	}
	return ""
}
