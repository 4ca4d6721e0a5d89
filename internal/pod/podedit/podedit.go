// Package podedit turns an edited copy of a pod into a patch that compares and swaps.
//
// The patch requires the pod's UID and the old value of every field that it overwrites.
// That fences out stale writers as a resourceVersion would, yet does not conflict with
// the kubelet, which writes other fields at exactly the moments of an update.
package podedit

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
)

const (
	labelsPath      = "/metadata/labels"
	annotationsPath = "/metadata/annotations"
	managersPath    = "/metadata/managedFields"
	conditionsPath  = "/status/conditions"
)

// Edit is a change to one pod. Its labels, annotations, finalizers, images, resources
// and conditions may be changed through Pod; conditions may not be removed or reordered.
// Setting its managedFields to one empty entry clears them.
type Edit struct {
	Pod *corev1.Pod

	before *corev1.Pod
	patch  *jsonpatch.Patch
}

// New starts an edit. The given pod is not changed.
func New(pod *corev1.Pod) *Edit {
	return &Edit{Pod: pod.DeepCopy(), before: pod, patch: jsonpatch.For(pod)}
}

// RequireVersion makes the edit depend on the whole pod.
func (e *Edit) RequireVersion() { e.patch.AtVersion(e.before.ResourceVersion) }

// RequireLabels makes the edit depend on all labels.
func (e *Edit) RequireLabels() { e.patch.Test(labelsPath, e.before.Labels) }

// RequireAnnotation makes the edit depend on an annotation that it need not change.
func (e *Edit) RequireAnnotation(key string) {
	e.requireEntry(annotationsPath, e.before.Annotations, key)
}

// RequireCondition makes the edit depend on the status and message of a condition that the pod has.
func (e *Edit) RequireCondition(conditionType corev1.PodConditionType) {
	for i, condition := range e.before.Status.Conditions {
		if condition.Type == conditionType {
			path := fmt.Sprintf("%s/%d", conditionsPath, i)
			e.patch.Test(path+"/type", condition.Type).Test(path+"/status", condition.Status)
			// The kubelet rewords Ready at will. Other messages may be lists that several controllers edit.
			if condition.Type != corev1.PodReady && condition.Message != "" {
				e.patch.Test(path+"/message", condition.Message)
			}
		}
	}
}

// RequireContainer makes the edit depend on which instance of a container the status shows.
func (e *Edit) RequireContainer(name string) {
	for list, statuses := range map[string][]corev1.ContainerStatus{
		"containerStatuses":     e.before.Status.ContainerStatuses,
		"initContainerStatuses": e.before.Status.InitContainerStatuses,
	} {
		for i, status := range statuses {
			if status.Name == name && status.ContainerID != "" {
				e.patch.Test(fmt.Sprintf("/status/%s/%d/containerID", list, i), status.ContainerID)
			}
		}
	}
}

// JSONPatch encodes the edit; call it once. Conditions need the status subresource, and
// images the pod itself; metadata goes with either. Resources need the resize subresource.
func (e *Edit) JSONPatch() ([]byte, error) {
	labelsChanged := e.diffMap(labelsPath, e.before.Labels, e.Pod.Labels)
	annotationsChanged := e.diffMap(annotationsPath, e.before.Annotations, e.Pod.Annotations)
	e.diffFinalizers()
	e.diffManagedFields()
	e.diffContainers("containers", e.before.Spec.Containers, e.Pod.Spec.Containers)
	e.diffContainers("initContainers", e.before.Spec.InitContainers, e.Pod.Spec.InitContainers)
	e.diffConditions(labelsChanged || annotationsChanged)
	return e.patch.Marshal()
}

func (e *Edit) requireEntry(path string, entries map[string]string, key string) {
	switch value, found := entries[key]; {
	case found:
		e.patch.Test(jsonpatch.Member(path, key), value)
	case len(entries) == 0:
		e.patch.Test(path, nil)
	default:
		e.patch.Test(jsonpatch.Member(path, key), nil)
	}
}

func (e *Edit) diffMap(path string, before, after map[string]string) (changed bool) {
	if maps.Equal(before, after) {
		return false
	}
	if len(before) == 0 {
		e.patch.Test(path, nil).Add(path, after)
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
		e.patch.Test("/metadata/finalizers", e.before.Finalizers).Add("/metadata/finalizers", e.Pod.Finalizers)
	}
}

func (e *Edit) diffManagedFields() {
	if slices.Equal(e.Pod.ManagedFields, []metav1.ManagedFieldsEntry{{}}) {
		// The API server sorts appliers first, so this spares one that has come since.
		e.patch.Test(managersPath+"/0/operation", metav1.ManagedFieldsOperationUpdate).Replace(managersPath, e.Pod.ManagedFields)
	}
}

func (e *Edit) diffContainers(list string, before, after []corev1.Container) {
	for i := range before {
		if before[i].Image != after[i].Image {
			path := fmt.Sprintf("/spec/%s/%d/image", list, i)
			e.patch.Test(path, before[i].Image).Replace(path, after[i].Image)
		}
		if !equality.Semantic.DeepEqual(&before[i].Resources, &after[i].Resources) {
			e.patch.Replace(fmt.Sprintf("/spec/%s/%d/resources", list, i), after[i].Resources).AtGeneration(e.before.Generation)
		}
	}
}

func (e *Edit) diffConditions(guardedByMetadata bool) {
	before, after := e.before.Status.Conditions, e.Pod.Status.Conditions
	for i := range before {
		if before[i] != after[i] {
			e.RequireCondition(before[i].Type)
			e.patch.Replace(fmt.Sprintf("%s/%d", conditionsPath, i), after[i])
		}
	}
	added := after[len(before):]
	if len(added) == 0 {
		return
	}
	if len(before) == 0 {
		e.patch.Test(conditionsPath, nil).Add(conditionsPath, added)
		return
	}
	// No test can say that a list lacks an item, so something else must stop a repeat.
	if !guardedByMetadata {
		e.RequireVersion()
	}
	for _, condition := range added {
		e.patch.Add(conditionsPath+"/-", condition)
	}
}
