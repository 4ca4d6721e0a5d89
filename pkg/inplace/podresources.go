package inplace

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// podResourcesField holds the CPU and memory that a pod's containers share.
const podResourcesField = "spec.resources"

func hasPodResources(spec *corev1.PodSpec) bool {
	return spec.Resources != nil && hasValues(*spec.Resources)
}

// podResourceChange is resourceChange for pod-level resources. It includes the values that the API server derives
// from the containers' when it creates a pod, since a resize does not derive them again.
func podResourceChange(from, to *corev1.PodSpec) (change corev1.ResourceRequirements, possible bool) {
	if !hasPodResources(from) || !hasPodResources(to) {
		return change, false
	}
	_, sameRequestEntries := changedValues(from.Resources.Requests, to.Resources.Requests)
	_, sameLimitEntries := changedValues(from.Resources.Limits, to.Resources.Limits)
	if !sameRequestEntries || !sameLimitEntries {
		return change, false
	}
	return resourceChange(effectivePodResources(from), effectivePodResources(to))
}

// effectivePodResources fills in missing pod-level values, as the API server of Kubernetes 1.37 does.
// Earlier ones fill in fewer, which podResizeOf allows for.
//
// Take a pod-level CPU limit of 4, and two containers that each request 1 CPU and are limited to 1Gi.
// The pod then requests 2 CPUs and 2Gi, and is limited to 2Gi.
func effectivePodResources(spec *corev1.PodSpec) corev1.ResourceRequirements {
	written := spec.Resources
	limitsOf := func(resources corev1.ResourceRequirements) corev1.ResourceList { return resources.Limits }
	derivedRequests := mergedList(written.Limits, containersPeak(spec, effectiveRequests))
	requests := mergedList(derivedRequests, written.Requests)

	derivedLimits := corev1.ResourceList{}
	for name, peak := range containersPeak(spec, limitsOf) {
		if everyContainerLimits(spec, name) {
			derivedLimits[name] = larger(peak, requests[name])
		}
	}
	return corev1.ResourceRequirements{
		Requests: requests,
		Limits:   mergedList(derivedLimits, written.Limits),
		Claims:   written.Claims,
	}
}

// containersPeak returns the most CPU and memory that the containers have at any one time, if any of them names it.
// An init container runs beside the sidecars that are listed before it.
func containersPeak(
	spec *corev1.PodSpec, valuesOf func(corev1.ResourceRequirements) corev1.ResourceList,
) corev1.ResourceList {
	peak := corev1.ResourceList{}
	kept := corev1.ResourceList{}
	for i, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		keepsRunning := i >= len(spec.InitContainers) || podstate.IsSidecar(&container)
		for name, quantity := range valuesOf(container.Resources) {
			if !slices.Contains(resizable, name) {
				continue
			}
			total := kept[name].DeepCopy()
			total.Add(quantity)
			peak[name] = larger(total, peak[name])
			if keepsRunning {
				kept[name] = total
			}
		}
	}
	return peak
}

func everyContainerLimits(spec *corev1.PodSpec, name corev1.ResourceName) bool {
	return !slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		_, limited := c.Resources.Limits[name]
		return !limited
	})
}

func larger(a, b resource.Quantity) resource.Quantity {
	if b.Cmp(a) > 0 {
		return b
	}
	return a
}

// podResizeOf returns the pod-level values of the change that differ from the pod's. It passes over an entry that the
// pod lacks: that is one which this cluster does not derive, so a new pod would lack it too.
func (c Change) podResizeOf(pod *corev1.Pod) corev1.ResourceRequirements {
	if !hasPodResources(&pod.Spec) {
		return c.PodResources
	}
	return corev1.ResourceRequirements{
		Requests: otherValues(pod.Spec.Resources.Requests, c.PodResources.Requests),
		Limits:   otherValues(pod.Spec.Resources.Limits, c.PodResources.Limits),
	}
}

// otherValues returns the wanted values for which the list has another one.
func otherValues(list, wanted corev1.ResourceList) (values corev1.ResourceList) {
	for name, quantity := range wanted {
		if old, found := list[name]; found && !old.Equal(quantity) {
			values = mergedList(values, corev1.ResourceList{name: quantity})
		}
	}
	return values
}

// inheritedBy returns the pod-level limits that become the container's, because it has none of its own.
// To the kubelet, a change of one is a resize of that container, and its resizePolicy applies.
func inheritedBy(container *corev1.Container, podLevel corev1.ResourceRequirements) corev1.ResourceRequirements {
	var inherited corev1.ResourceRequirements
	for name, quantity := range podLevel.Limits {
		if own := container.Resources.Limits[name]; own.IsZero() {
			inherited.Limits = mergedList(inherited.Limits, corev1.ResourceList{name: quantity})
		}
	}
	return inherited
}

// podResizeIsOutstanding reports whether the kubelet, which has seen the latest spec, has yet to give the pod its
// pod-level resources.
//
// The conditions decide, since the status has what the kubelet reads back from the pod's cgroup. That includes the
// runtime's overhead and is rounded to pages, so it may never equal the spec. Where it does, it ends a wait for a
// condition that the kubelet has left on.
func podResizeIsOutstanding(pod *corev1.Pod) bool {
	if !hasPodResources(&pod.Spec) || pod.Status.Resources == nil {
		return false
	}
	if currentCondition(pod, corev1.PodResizePending) != nil {
		return true
	}
	inProgress := currentCondition(pod, corev1.PodResizeInProgress)
	if inProgress == nil {
		return false
	}
	return inProgress.Reason == corev1.PodReasonError || !runsWith(*pod.Status.Resources, *pod.Spec.Resources)
}
