package inplace

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// resizable lists the resources that a running container can have changed.
var resizable = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// The least CPU, in millicores, that a cgroup can hold as a request and as a limit.
const (
	leastCPURequest = 2
	leastCPULimit   = 10
)

// resizeOf reports whether the values differ from the container's, and whether its policy then restarts it.
func resizeOf(container *corev1.Container, values corev1.ResourceRequirements) (resizes, restarts bool) {
	for _, name := range resizable {
		hasRequest := hasValue(container.Resources.Requests, values.Requests, name)
		hasLimit := hasValue(container.Resources.Limits, values.Limits, name)
		if !hasRequest || !hasLimit {
			resizes = true
			restarts = restarts || restartsToResize(container, name)
		}
	}
	return resizes, restarts
}

// namesRestartingResource reports whether the values name a resource whose resize restarts the container,
// whether or not the container has those values already.
func namesRestartingResource(container *corev1.Container, values corev1.ResourceRequirements) bool {
	return slices.ContainsFunc(resizable, func(name corev1.ResourceName) bool {
		_, namesRequest := values.Requests[name]
		_, namesLimit := values.Limits[name]
		return (namesRequest || namesLimit) && restartsToResize(container, name)
	})
}

// mayRestartToResize reports whether the container's policy restarts it for any resource.
func mayRestartToResize(container *corev1.Container) bool {
	return slices.ContainsFunc(resizable, func(name corev1.ResourceName) bool {
		return restartsToResize(container, name)
	})
}

func restartsToResize(container *corev1.Container, name corev1.ResourceName) bool {
	return slices.Contains(container.ResizePolicy, corev1.ContainerResizePolicy{
		ResourceName:  name,
		RestartPolicy: corev1.RestartContainer,
	})
}

// hasValue reports whether list has what wanted says of a resource, if anything.
func hasValue(list, wanted corev1.ResourceList, name corev1.ResourceName) bool {
	quantity, named := wanted[name]
	return !named || quantity.Equal(list[name])
}

func hasValues(resources corev1.ResourceRequirements) bool {
	return len(resources.Requests)+len(resources.Limits) > 0
}

// runsWith reports whether the kubelet reports the wanted requests and limits.
func runsWith(reported, wanted corev1.ResourceRequirements) bool {
	return sameInCgroup(reported.Requests, wanted.Requests, leastCPURequest) &&
		sameInCgroup(reported.Limits, wanted.Limits, leastCPULimit)
}

// sameInCgroup compares what the kubelet reports with what is wanted, as a cgroup holds the values.
// A limit of 1.1Gi is 1181116006.4 bytes, and is reported as 1181116007. A request of 1m is reported as 2m.
func sameInCgroup(reported, wanted corev1.ResourceList, leastCPU int64) bool {
	if memory, named := wanted[corev1.ResourceMemory]; named && memory.Value() != reported.Memory().Value() {
		return false
	}
	cpu, named := wanted[corev1.ResourceCPU]
	return !named || max(cpu.MilliValue(), leastCPU) == max(reported.Cpu().MilliValue(), leastCPU)
}

// effectiveRequests fills in a missing request from the limit, as the API server does for a pod.
func effectiveRequests(resources corev1.ResourceRequirements) corev1.ResourceList {
	return mergedList(resources.Limits, resources.Requests)
}

func mergedList(first, second corev1.ResourceList) corev1.ResourceList {
	both := corev1.ResourceList{}
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

// mergedResources merges value by value, so that a container's new CPU does not drop its new memory.
func mergedResources(first, second map[string]corev1.ResourceRequirements) map[string]corev1.ResourceRequirements {
	both := merged(first, nil)
	for name, values := range second {
		both[name] = withValues(both[name], values)
	}
	return both
}

// withValues returns a copy of the resources that has these requests and limits too.
func withValues(resources, values corev1.ResourceRequirements) corev1.ResourceRequirements {
	resources.Requests = mergedList(resources.Requests, values.Requests)
	resources.Limits = mergedList(resources.Limits, values.Limits)
	return resources
}
