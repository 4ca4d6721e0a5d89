package inplace

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-project/berth/internal/pod/podstate"
)

var resizable = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// effectiveRequests fills in a missing request from the limit, as the API server does for a pod.
func effectiveRequests(r corev1.ResourceRequirements) corev1.ResourceList {
	return mergedList(r.Limits, r.Requests)
}

func mergedList(first, second corev1.ResourceList) corev1.ResourceList {
	both := corev1.ResourceList{}
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

func mergedResources(first, second map[string]corev1.ResourceRequirements) map[string]corev1.ResourceRequirements {
	both := merged(first, nil)
	for name, r := range second {
		both[name] = corev1.ResourceRequirements{Requests: mergedList(both[name].Requests, r.Requests), Limits: mergedList(both[name].Limits, r.Limits)}
	}
	return both
}

// resourceChange returns the values that change. It is possible only to give an existing CPU or memory entry another value.
func resourceChange(from, to corev1.ResourceRequirements) (change corev1.ResourceRequirements, possible bool) {
	possible = equality.Semantic.DeepEqual(from.Claims, to.Claims)
	changed := func(from, to corev1.ResourceList) (values corev1.ResourceList) {
		possible = possible && len(from) == len(to)
		for name, quantity := range to {
			if old, found := from[name]; !found || !old.Equal(quantity) {
				possible = possible && found && slices.Contains(resizable, name)
				values = mergedList(values, corev1.ResourceList{name: quantity})
			}
		}
		return values
	}
	change.Requests, change.Limits = changed(effectiveRequests(from), effectiveRequests(to)), changed(from.Limits, to.Limits)
	return change, possible
}

// checkResize refuses a resize that changes the QoS class, or leaves a running container with a stale variable.
func (c Change) checkResize(from, to *corev1.PodTemplateSpec) error {
	if len(c.Resources) == 0 {
		return nil
	}
	if before, after := qosClass(&from.Spec), qosClass(&to.Spec); before != after {
		name := slices.Min(slices.Collect(maps.Keys(c.Resources)))
		return &NotInPlaceError{podstate.FieldOf(&to.Spec, name) + ".resources", fmt.Sprintf("changes the QoS class from %s to %s", before, after)}
	}
	restarts := c.EffectOn(&corev1.Pod{ObjectMeta: from.ObjectMeta, Spec: from.Spec}, to).Restarts
	for _, container := range podstate.LongRunning(&to.Spec) {
		for i, env := range container.Env {
			if env.ValueFrom == nil || env.ValueFrom.ResourceFieldRef == nil || slices.Contains(restarts, container.Name) {
				continue
			}
			source := env.ValueFrom.ResourceFieldRef
			resize := c.Resources[cmp.Or(source.ContainerName, container.Name)]
			kind, name, _ := strings.Cut(source.Resource, ".")
			if _, changes := map[string]corev1.ResourceList{"requests": resize.Requests, "limits": resize.Limits}[kind][corev1.ResourceName(name)]; changes {
				return &NotInPlaceError{fmt.Sprintf("%s.env[%d]", podstate.FieldOf(&to.Spec, container.Name), i), "reads " + source.Resource + " through resourceFieldRef, and would go stale"}
			}
		}
	}
	return nil
}

func qosClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	guaranteed, bestEffort := true, true
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, name := range resizable {
			request, limit := effectiveRequests(container.Resources)[name], container.Resources.Limits[name]
			guaranteed = guaranteed && !limit.IsZero() && request.Equal(limit)
			bestEffort = bestEffort && request.IsZero() && limit.IsZero()
		}
	}
	switch {
	case guaranteed:
		return corev1.PodQOSGuaranteed
	case bestEffort:
		return corev1.PodQOSBestEffort
	default:
		return corev1.PodQOSBurstable
	}
}

// resizeOf reports whether the values differ from the container's, and whether its policy then restarts it.
func resizeOf(container *corev1.Container, values corev1.ResourceRequirements) (resizes, restarts bool) {
	for _, name := range resizable {
		if !hasValue(container.Resources.Requests, values.Requests, name) || !hasValue(container.Resources.Limits, values.Limits, name) {
			resizes = true
			restarts = restarts || restartsToResize(container, name)
		}
	}
	return resizes, restarts
}

func restartsToResize(container *corev1.Container, name corev1.ResourceName) bool {
	policy := corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer}
	return slices.Contains(container.ResizePolicy, policy)
}

// hasValue reports whether list has what wanted says of a resource, if anything.
func hasValue(list, wanted corev1.ResourceList, name corev1.ResourceName) bool {
	quantity, said := wanted[name]
	return !said || quantity.Equal(list[name])
}

// Resize edits the pod's resources.
func (c Change) Resize(pod *corev1.Pod) {
	for name, values := range c.Resources {
		if container := podstate.Container(&pod.Spec, name); container != nil {
			r := &container.Resources
			r.Requests, r.Limits = mergedList(r.Requests, values.Requests), mergedList(r.Limits, values.Limits)
		}
	}
}

// The least CPU, in millicores, that a cgroup can hold as a request and as a limit.
const leastCPURequest, leastCPULimit = 2, 10

// resized reports whether the container runs with its spec's resources. A kubelet that does
// not report them cannot resize, so the API server has refused and the spec is as it was.
func (b baseline) resized(pod *corev1.Pod, container *corev1.Container, status *corev1.ContainerStatus) bool {
	if status.Resources == nil {
		return true
	}
	// The status shows a new memory request as soon as the kubelet accepts it, before the restart.
	// Otherwise the condition is no guide: the kubelet may leave it on after a resize to 1m of CPU.
	if b.ResizeRestarts && !b.restarted(status) && podstate.Is(pod, corev1.PodResizeInProgress, corev1.ConditionTrue) {
		return false
	}
	return reports(status.Resources.Requests, container.Resources.Requests, leastCPURequest) &&
		reports(status.Resources.Limits, container.Resources.Limits, leastCPULimit)
}

// reports compares as a cgroup holds the values. A limit of 1.1Gi is 1181116006.4 bytes, and is reported as 1181116007.
func reports(reported, wanted corev1.ResourceList, leastCPU int64) bool {
	if memory, said := wanted[corev1.ResourceMemory]; said && memory.Value() != reported.Memory().Value() {
		return false
	}
	cpu, said := wanted[corev1.ResourceCPU]
	return !said || max(cpu.MilliValue(), leastCPU) == max(reported.Cpu().MilliValue(), leastCPU)
}

// refusesResize tells a cluster that cannot make this resize from a passing failure. A full
// quota would refuse a new pod too, and a missing pod is named in its error.
func refusesResize(err error) bool {
	var status apierrors.APIStatus
	if apierrors.IsNotFound(err) && errors.As(err, &status) {
		return status.Status().Details == nil || status.Status().Details.Name == ""
	}
	return apierrors.IsInvalid(err) || apierrors.IsMethodNotSupported(err) || (apierrors.IsForbidden(err) && !strings.Contains(err.Error(), "exceeded quota"))
}
