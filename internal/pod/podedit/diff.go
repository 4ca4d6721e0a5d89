package podedit

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// JSONPatch encodes the edit; call it once. Conditions need the status subresource, and
// images the pod itself; metadata goes with either. Resources need the resize subresource.
func (e *Edit) JSONPatch() ([]byte, error) {
	labelsChanged := e.diffMap(labelsPath, e.before.Labels, e.Pod.Labels)
	annotationsChanged := e.diffMap(annotationsPath, e.before.Annotations, e.Pod.Annotations)
	e.diffFinalizers()
	e.diffManagedFields()
	e.diffContainers("containers", e.before.Spec.Containers, e.Pod.Spec.Containers)
	e.diffContainers("initContainers", e.before.Spec.InitContainers, e.Pod.Spec.InitContainers)
	e.diffPodResources()
	e.diffConditions(labelsChanged || annotationsChanged)
	return e.patch.Marshal()
}

// diffMap patches key by key, so that others may change other keys meanwhile.
func (e *Edit) diffMap(path string, before, after map[string]string) (changed bool) {
	if maps.Equal(before, after) {
		return false
	}
	if len(before) == 0 {
		e.patch.Test(path, nil)
		e.patch.Add(path, after)
		return true
	}
	for key, value := range after {
		if old, found := before[key]; !found || old != value {
			e.requireEntry(path, before, key)
			e.patch.Add(jsonpatch.Member(path, key), value)
		}
	}
	for key := range before {
		if _, found := after[key]; !found {
			e.requireEntry(path, before, key)
			e.patch.Remove(jsonpatch.Member(path, key))
		}
	}
	return true
}

func (e *Edit) diffFinalizers() {
	if !slices.Equal(e.before.Finalizers, e.Pod.Finalizers) {
		e.patch.Test(finalizersPath, e.before.Finalizers)
		e.patch.Add(finalizersPath, e.Pod.Finalizers)
	}
}

func (e *Edit) clearsManagedFields() bool {
	return slices.Equal(e.Pod.ManagedFields, []metav1.ManagedFieldsEntry{{}})
}

func (e *Edit) diffManagedFields() {
	if e.clearsManagedFields() {
		// The API server sorts appliers first, so this spares one that has come since.
		e.patch.Test(managedFieldsPath+"/0/operation", metav1.ManagedFieldsOperationUpdate)
		e.patch.Replace(managedFieldsPath, e.Pod.ManagedFields)
	}
}

func (e *Edit) diffContainers(list string, before, after []corev1.Container) {
	for i := range before {
		if before[i].Image != after[i].Image {
			path := fmt.Sprintf("/spec/%s/%d/image", list, i)
			e.patch.Test(path, before[i].Image)
			e.patch.Replace(path, after[i].Image)
		}
		if !equality.Semantic.DeepEqual(&before[i].Resources, &after[i].Resources) {
			e.patch.AtGeneration(e.before.Generation)
			e.patch.Replace(fmt.Sprintf("/spec/%s/%d/resources", list, i), after[i].Resources)
		}
	}
}

func (e *Edit) diffPodResources() {
	if !equality.Semantic.DeepEqual(e.before.Spec.Resources, e.Pod.Spec.Resources) {
		e.patch.AtGeneration(e.before.Generation)
		e.patch.Add("/spec/resources", e.Pod.Spec.Resources)
	}
}

func (e *Edit) diffConditions(guardedByMetadata bool) {
	before := e.before.Status.Conditions
	after := e.Pod.Status.Conditions
	for i := range before {
		if before[i] != after[i] {
			e.RequireCondition(before[i].Type)
			e.patch.Replace(fmt.Sprintf("%s/%d", conditionsPath, i), after[i])
		}
	}
	if added := after[len(before):]; len(added) > 0 {
		e.addConditions(added, guardedByMetadata)
	}
}

// addConditions appends conditions. guardedByMetadata says that the patch changes
// a label or an annotation, whose test fails if the patch is sent a second time.
func (e *Edit) addConditions(added []corev1.PodCondition, guardedByMetadata bool) {
	if len(e.before.Status.Conditions) == 0 {
		e.patch.Test(conditionsPath, nil)
		e.patch.Add(conditionsPath, added)
		return
	}
	// No test can say that a list lacks an item, so something else must stop a repeat, or a race with the policy.
	if !guardedByMetadata || metav1.HasLabel(e.before.ObjectMeta, v1alpha1.OpenGatesLabel) {
		e.RequireVersion()
	}
	for _, condition := range added {
		e.patch.Add(conditionsPath+"/-", condition)
	}
}
