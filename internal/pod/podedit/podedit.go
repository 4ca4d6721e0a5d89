// Package podedit turns an edited copy of a pod into a patch that compares and swaps.
//
// The patch requires the pod's UID and the old value of every field that it overwrites.
// That fences out stale writers as a resourceVersion would, yet does not conflict with
// the kubelet, which writes other fields at exactly the moments of an update.
package podedit

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
)

const (
	labelsPath        = "/metadata/labels"
	annotationsPath   = "/metadata/annotations"
	finalizersPath    = "/metadata/finalizers"
	managedFieldsPath = "/metadata/managedFields"
	conditionsPath    = "/status/conditions"
)

// Edit is a change to one pod. Its labels, annotations, finalizers, images, resources
// and conditions may be changed through Pod; conditions may not be removed or reordered.
// Setting its managedFields to one empty entry clears them.
type Edit struct {
	Pod *corev1.Pod

	before *corev1.Pod
	patch  *jsonpatch.Patch
	// requiresVersion says that any other write to the pod is a conflict.
	requiresVersion bool
}

// New starts an edit. The given pod is not changed.
func New(pod *corev1.Pod) *Edit {
	return &Edit{
		Pod:    pod.DeepCopy(),
		before: pod,
		patch:  jsonpatch.For(pod),
	}
}

// RequireVersion makes the edit depend on the whole pod.
func (e *Edit) RequireVersion() {
	e.requiresVersion = true
	e.patch.AtVersion(e.before.ResourceVersion)
}

// RequireLabels makes the edit depend on all labels.
func (e *Edit) RequireLabels() { e.patch.Test(labelsPath, e.before.Labels) }

// RequireAnnotation makes the edit depend on an annotation that it need not change.
func (e *Edit) RequireAnnotation(key string) {
	e.requireEntry(annotationsPath, e.before.Annotations, key)
}

// RequireCondition makes the edit depend on the status and message of a condition that the pod has.
func (e *Edit) RequireCondition(conditionType corev1.PodConditionType) {
	for i, condition := range e.before.Status.Conditions {
		if condition.Type != conditionType {
			continue
		}
		path := fmt.Sprintf("%s/%d", conditionsPath, i)
		e.patch.Test(path+"/type", condition.Type)
		e.patch.Test(path+"/status", condition.Status)
		// The kubelet rewords Ready at will. Other messages may be lists that several controllers edit.
		if condition.Type != corev1.PodReady && condition.Message != "" {
			e.patch.Test(path+"/message", condition.Message)
		}
	}
}

// RequireContainer makes the edit depend on which instance of a container the status shows, and on its still
// running if it did. The kubelet may restart an instance that has exited from the spec before the edit.
func (e *Edit) RequireContainer(name string) {
	e.requireInstance("containerStatuses", e.before.Status.ContainerStatuses, name)
	e.requireInstance("initContainerStatuses", e.before.Status.InitContainerStatuses, name)
}

func (e *Edit) requireInstance(list string, statuses []corev1.ContainerStatus, name string) {
	for i, status := range statuses {
		if status.Name != name || status.ContainerID == "" {
			continue
		}
		path := fmt.Sprintf("/status/%s/%d", list, i)
		e.patch.Test(path+"/containerID", status.ContainerID)
		if status.State.Running != nil {
			e.patch.Test(path+"/state/terminated", nil)
			e.patch.Test(path+"/state/waiting", nil)
		}
	}
}

// requireEntry makes the edit depend on one key of a map: on its value, or on its absence.
func (e *Edit) requireEntry(path string, entries map[string]string, key string) {
	switch value, found := entries[key]; {
	case found:
		e.patch.Test(jsonpatch.Member(path, key), value)
	case len(entries) == 0:
		// An empty map is left out of the object, and a test cannot look into what is not there.
		e.patch.Test(path, nil)
	default:
		e.patch.Test(jsonpatch.Member(path, key), nil)
	}
}
