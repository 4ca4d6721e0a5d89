package inplace

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
)

// This file holds the rig's cluster: its API server and its kubelet.

func (r *rig) Get(context.Context, string, string) (*corev1.Pod, error) { return r.pod, nil }

// Patch stores the part of the patched pod that the subresource takes.
func (r *rig) Patch(
	_ context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string,
) (*corev1.Pod, error) {
	patched, applies := r.patched(patchType, data)
	if !applies {
		return nil, errChanged(pod)
	}
	switch {
	case slices.Contains(subresources, "resize"):
		if r.resizeError != nil {
			return nil, r.resizeError
		}
		patched.ObjectMeta = r.pod.ObjectMeta
		patched.Status = r.pod.Status
		patched.Generation++
	case slices.Contains(subresources, "status"):
		patched.Spec = r.pod.Spec
	default:
		patched.Status = r.pod.Status
		if patched.Spec.Containers[0].Image != r.image() {
			patched.Generation++
		}
	}
	r.writes++
	r.change(func(pod *corev1.Pod) { *pod = *patched })
	return r.pod, nil
}

// patched returns the stored pod with the patch, unless a precondition fails.
func (r *rig) patched(patchType types.PatchType, data []byte) (pod *corev1.Pod, applies bool) {
	document, err := json.Marshal(r.pod)
	r.must(err)
	if patchType == types.JSONPatchType {
		patch, err := jsonpatch.DecodePatch(data)
		r.must(err)
		document, err = patch.Apply(document)
		if err != nil {
			return nil, false
		}
	} else {
		document, err = strategicpatch.StrategicMergePatch(document, data, corev1.Pod{})
		r.must(err)
	}
	pod = &corev1.Pod{}
	r.must(json.Unmarshal(document, pod))
	return pod, pod.ResourceVersion == r.pod.ResourceVersion
}

// change stores a new version, as another writer would.
func (r *rig) change(edit func(*corev1.Pod)) {
	version, err := strconv.Atoi(r.pod.ResourceVersion)
	r.must(err)
	r.pod = r.pod.DeepCopy()
	edit(r.pod)
	r.pod.ResourceVersion = strconv.Itoa(version + 1)
}

func (r *rig) setCondition(conditionType corev1.PodConditionType, status corev1.ConditionStatus) {
	condition := corev1.PodCondition{
		Type:   conditionType,
		Status: status,
	}
	now := apiobject.Timestamp(r.clock.Now()).Time
	r.change(func(pod *corev1.Pod) { podstate.SetCondition(pod, condition, now) })
}

// running is the status of an instance that has just started.
func (r *rig) running(container, instance, image string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name:        container,
		ContainerID: instance,
		Image:       image,
		State: corev1.ContainerState{
			Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(r.clock.Now())},
		},
	}
}

// reportStatuses is the kubelet, having seen the latest spec, showing these containers.
func (r *rig) reportStatuses(statuses ...corev1.ContainerStatus) {
	r.change(func(pod *corev1.Pod) {
		pod.Status.ObservedGeneration = pod.Generation
		pod.Status.ContainerStatuses = statuses
	})
}

// report shows this instance of app as running.
func (r *rig) report(instance, image string) {
	r.reportStatuses(r.running("app", instance, image))
}

func (r *rig) reportState(state corev1.ContainerState) {
	r.change(func(pod *corev1.Pod) { pod.Status.ContainerStatuses[0].State = state })
}

// reportResources shows the first instance of app as running with these resources.
func (r *rig) reportResources(resources corev1.ResourceRequirements) {
	status := r.running("app", "first", "a")
	status.Resources = &resources
	r.reportStatuses(status)
}

// reportResizeCondition shows app with the resources of newResizeRig, and why its first resize is not done.
func (r *rig) reportResizeCondition(conditionType corev1.PodConditionType, reason string) {
	condition := corev1.PodCondition{
		Type:               conditionType,
		Status:             corev1.ConditionTrue,
		Reason:             reason,
		ObservedGeneration: 2,
	}
	r.change(func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses[0].Resources = new(requesting("1"))
		podstate.SetCondition(pod, condition, r.clock.Now())
	})
}
