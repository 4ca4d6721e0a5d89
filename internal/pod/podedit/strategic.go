package podedit

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// strategicPatch has only what changes. In a map, nil removes a key.
type strategicPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Containers     []imagePatch `json:"containers,omitempty"`
		InitContainers []imagePatch `json:"initContainers,omitempty"`
	} `json:"spec,omitzero"`
	Status struct {
		Conditions []conditionPatch `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type imagePatch struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

// conditionPatch is a corev1.PodCondition that also sends its empty fields, so that they overwrite the stored ones.
type conditionPatch struct {
	Type               corev1.PodConditionType `json:"type"`
	ObservedGeneration int64                   `json:"observedGeneration"`
	Status             corev1.ConditionStatus  `json:"status"`
	LastProbeTime      metav1.Time             `json:"lastProbeTime"`
	LastTransitionTime metav1.Time             `json:"lastTransitionTime"`
	Reason             string                  `json:"reason"`
	Message            string                  `json:"message"`
}

// fitsStrategicPatch reports whether the edit changes only labels, annotations, images and conditions that the pod has.
func (e *Edit) fitsStrategicPatch() bool {
	before, after := e.before, e.Pod
	sameMetadata := slices.Equal(before.Finalizers, after.Finalizers) && !e.clearsManagedFields()
	sameResources := equality.Semantic.DeepEqual(before.Spec.Resources, after.Spec.Resources) &&
		haveSameResources(before.Spec.Containers, after.Spec.Containers) &&
		haveSameResources(before.Spec.InitContainers, after.Spec.InitContainers)
	addsCondition := len(after.Status.Conditions) > len(before.Status.Conditions)
	return before.ResourceVersion != "" && sameMetadata && sameResources && !addsCondition
}

func haveSameResources(before, after []corev1.Container) bool {
	for i := range before {
		if !equality.Semantic.DeepEqual(&before[i].Resources, &after[i].Resources) {
			return false
		}
	}
	return true
}

// strategicPatch encodes the edit for the version that was read, and for no other.
func (e *Edit) strategicPatch() ([]byte, error) {
	before, after := e.before, e.Pod
	var patch strategicPatch
	patch.Metadata.ResourceVersion = before.ResourceVersion
	patch.Metadata.Labels = changedEntries(before.Labels, after.Labels)
	patch.Metadata.Annotations = changedEntries(before.Annotations, after.Annotations)
	patch.Spec.Containers = changedImages(before.Spec.Containers, after.Spec.Containers)
	patch.Spec.InitContainers = changedImages(before.Spec.InitContainers, after.Spec.InitContainers)
	for i, condition := range after.Status.Conditions {
		if condition != before.Status.Conditions[i] {
			patch.Status.Conditions = append(patch.Status.Conditions, conditionPatch(condition))
		}
	}
	return json.Marshal(&patch)
}

func changedEntries(before, after map[string]string) map[string]*string {
	changed := map[string]*string{}
	for key, value := range after {
		if old, found := before[key]; !found || old != value {
			changed[key] = &value
		}
	}
	for key := range before {
		if _, found := after[key]; !found {
			changed[key] = nil
		}
	}
	return changed
}

func changedImages(before, after []corev1.Container) (changed []imagePatch) {
	for i := range before {
		if before[i].Image != after[i].Image {
			changed = append(changed, imagePatch{Name: after[i].Name, Image: after[i].Image})
		}
	}
	return changed
}
