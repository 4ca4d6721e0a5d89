package inplace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// resourceChange returns the values that change, and whether a resize can do all that differs.
func resourceChange(from, to corev1.ResourceRequirements) (change corev1.ResourceRequirements, possible bool) {
	sameClaims := equality.Semantic.DeepEqual(from.Claims, to.Claims)
	requests, requestsPossible := changedValues(effectiveRequests(from), effectiveRequests(to))
	limits, limitsPossible := changedValues(from.Limits, to.Limits)
	change = corev1.ResourceRequirements{
		Requests: requests,
		Limits:   limits,
	}
	return change, sameClaims && requestsPossible && limitsPossible
}

// changedValues is resourceChange for one list. A resize can only give an existing CPU or memory entry another value.
func changedValues(from, to corev1.ResourceList) (values corev1.ResourceList, possible bool) {
	if len(from) != len(to) {
		return nil, false
	}
	for name, quantity := range to {
		old, found := from[name]
		if found && old.Equal(quantity) {
			continue
		}
		if !found || !slices.Contains(resizable, name) {
			return nil, false
		}
		values = mergedList(values, corev1.ResourceList{name: quantity})
	}
	return values, true
}

// checkResize refuses a resize that changes the QoS class, or leaves a running container with a stale variable.
func (c Change) checkResize(from, to *corev1.PodTemplateSpec) error {
	if len(c.Resources) == 0 && !c.HasPodResources() {
		return nil
	}
	if err := c.checkQOSClass(&from.Spec, &to.Spec); err != nil {
		return err
	}
	return c.checkResourceVariables(from, to)
}

func (c Change) checkQOSClass(from, to *corev1.PodSpec) error {
	before := qosClass(from)
	after := qosClass(to)
	if before == after {
		return nil
	}
	field := podResourcesField
	if !c.HasPodResources() {
		firstResized := slices.Min(slices.Collect(maps.Keys(c.Resources)))
		field = podstate.FieldOf(to, firstResized) + ".resources"
	}
	return notInPlace(field, fmt.Sprintf("changes the QoS class from %s to %s", before, after))
}

func qosClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	guaranteed := true
	bestEffort := true
	for _, resources := range qosResources(spec) {
		for _, name := range resizable {
			request := effectiveRequests(resources)[name]
			limit := resources.Limits[name]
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

// qosResources returns what decides the QoS class: the pod-level resources if there are any, else every container's.
func qosResources(spec *corev1.PodSpec) (all []corev1.ResourceRequirements) {
	if hasPodResources(spec) {
		return []corev1.ResourceRequirements{effectivePodResources(spec)}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		all = append(all, container.Resources)
	}
	return all
}

// checkResourceVariables refuses to resize a value that a variable reads, unless the variable's container restarts.
func (c Change) checkResourceVariables(from, to *corev1.PodTemplateSpec) error {
	pod := &corev1.Pod{
		ObjectMeta: from.ObjectMeta,
		Spec:       from.Spec,
	}
	restarts := c.EffectOn(pod, to).Restarts
	for _, container := range podstate.LongRunning(&to.Spec) {
		if slices.Contains(restarts, container.Name) {
			continue
		}
		for i, env := range container.Env {
			if !c.resizesSourceOf(env, &to.Spec, container.Name) {
				continue
			}
			field := fmt.Sprintf("%s.env[%d]", podstate.FieldOf(&to.Spec, container.Name), i)
			source := env.ValueFrom.ResourceFieldRef.Resource
			return notInPlace(field, "reads "+source+" through resourceFieldRef, and would go stale")
		}
	}
	return nil
}

// resizesSourceOf reports whether a container's variable reads a value, such as limits.cpu, that the change resizes.
func (c Change) resizesSourceOf(env corev1.EnvVar, spec *corev1.PodSpec, reader string) bool {
	if env.ValueFrom == nil || env.ValueFrom.ResourceFieldRef == nil {
		return false
	}
	source := env.ValueFrom.ResourceFieldRef
	container := podstate.Container(spec, cmp.Or(source.ContainerName, reader))
	if container == nil {
		return false
	}
	resize := c.valuesFor(container)
	list, name, _ := strings.Cut(source.Resource, ".")
	var values corev1.ResourceList
	switch list {
	case "requests":
		values = resize.Requests
	case "limits":
		values = resize.Limits
	}
	_, resized := values[corev1.ResourceName(name)]
	return resized
}
