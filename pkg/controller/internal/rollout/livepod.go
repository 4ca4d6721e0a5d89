package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/inplace"
)

// fitToLivePod widens a change so that it ends in what a new pod would run, whatever has happened to this one.
// It returns an error if no change in place can.
func (r *Router) fitToLivePod(
	change inplace.Change, pod *Pod, disturbs bool,
) (fitted inplace.Change, widened bool, err error) {
	before := r.workload.Inquiry.askNewPod(pod.Revision)
	after := r.workload.Inquiry.askNewPod(r.goal.Target)
	change, widened = r.withOwnImages(change, pod, disturbs && after != nil)
	disturbs = disturbs || widened

	// For a change of metadata alone it is enough that admission builds the same pod from both revisions.
	compared := before != nil && !r.workload.Inquiry.answers.Unsteady
	if after == nil || (compared && !disturbs) {
		return change, widened, nil
	}
	if difference := r.injectionDifference(pod, after); difference != "" {
		return change, false, errors.New(difference)
	}
	if !disturbs || (compared && sameResources(&pod.Spec, &before.Spec)) {
		return change, widened, nil
	}
	change, err = withOwnResources(change, pod.Pod, after)
	return change, true, err
}

// withOwnImages adds the images that this pod lacks although the revisions agree on them. An update that
// restarts nothing only undoes edits; any other also catches up with admission.
func (r *Router) withOwnImages(change inplace.Change, pod *Pod, catchUp bool) (fitted inplace.Change, widened bool) {
	for _, written := range podstate.LongRunning(&pod.Revision.Template.Spec) {
		_, named := change.Images[written.Name]
		live := podstate.Container(&pod.Spec, written.Name)
		wanted := cmp.Or(r.targetImages[written.Name], imageIn(r.goal.Target.Template, written.Name))
		if named || live == nil || live.Image == wanted {
			continue
		}
		if catchUp || r.workload.isEdited(pod, written) {
			change.Images = maps.Clone(change.Images)
			change.Images[written.Name] = wanted
			widened = true
		}
	}
	return change, widened
}

// withOwnResources adds the resize that a pod needs because it was resized by others, or admitted on other terms.
func withOwnResources(change inplace.Change, pod *corev1.Pod, after *corev1.PodTemplateSpec) (inplace.Change, error) {
	live := after.DeepCopy()
	live.Spec.Resources = pod.Spec.Resources
	for _, container := range podstate.LongRunning(&live.Spec) {
		if own := podstate.Container(&pod.Spec, container.Name); own != nil {
			container.Image = own.Image
			container.Resources = own.Resources
		}
	}
	fromLive, err := inplace.DefaultChange(live, after)
	if err != nil {
		return change, err
	}
	// What the revisions differ in stays named, to overrule a resize that is parked on the pod.
	for name, values := range change.Resources {
		fromLive.Resources[name] = allValues(fromLive.Resources[name], values)
	}
	change.Resources = fromLive.Resources
	change.PodResources = allValues(fromLive.PodResources, change.PodResources)
	return change, nil
}

func allValues(first, second corev1.ResourceRequirements) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: union(first.Requests, second.Requests),
		Limits:   union(first.Limits, second.Limits),
	}
}

func union(first, second corev1.ResourceList) corev1.ResourceList {
	both := corev1.ResourceList{}
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

func sameResources(live, other *corev1.PodSpec) bool {
	same := func(a, b corev1.Container) bool { return sameValues(a.Resources, b.Resources) }
	var none corev1.ResourceRequirements
	return sameValues(ptr.Deref(live.Resources, none), ptr.Deref(other.Resources, none)) &&
		slices.EqualFunc(live.Containers, other.Containers, same) &&
		slices.EqualFunc(live.InitContainers, other.InitContainers, same)
}

func sameValues(a, b corev1.ResourceRequirements) bool {
	return maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal) &&
		maps.EqualFunc(a.Limits, b.Limits, resource.Quantity.Equal)
}

// injectionDifference says how a new pod would differ from this one in what admission adds, or "".
// That happens when an injector was installed, upgraded or removed after the pod was created.
func (r *Router) injectionDifference(pod *Pod, newPod *corev1.PodTemplateSpec) string {
	for _, containers := range [][]corev1.Container{newPod.Spec.InitContainers, newPod.Spec.Containers} {
		for i := range containers {
			if difference := r.containerDifference(pod, &containers[i]); difference != "" {
				return difference
			}
		}
	}
	if countContainers(&pod.Spec) > countContainers(&newPod.Spec) {
		return "it would have fewer containers"
	}
	return ""
}

func countContainers(spec *corev1.PodSpec) int {
	return len(spec.InitContainers) + len(spec.Containers)
}

// containerDifference is injectionDifference for one of a new pod's containers.
func (r *Router) containerDifference(pod *Pod, wanted *corev1.Container) string {
	live := podstate.Container(&pod.Spec, wanted.Name)
	steady := !r.workload.Inquiry.answers.Unsteady
	switch {
	case live == nil:
		return "it would have the container " + wanted.Name
	case live.Image != wanted.Image && podstate.Container(&r.goal.Target.Template.Spec, wanted.Name) == nil:
		return fmt.Sprintf("container %s would have the image %s", wanted.Name, wanted.Image)
	case r.rewrittenUnseen(pod, live):
		return fmt.Sprintf("it gave container %s the image %s, which a dry run does not show", live.Name, live.Image)
	case steady && !sameVariables(live.Env, wanted.Env, InstanceID(pod.Pod)):
		return fmt.Sprintf("container %s would have other variables", wanted.Name)
	default:
		return ""
	}
}

// rewrittenUnseen reports whether admission rewrote an image that it leaves alone in a dry run. The webhook
// may be gone, or may skip dry runs, so only a new pod can show what the next image becomes.
func (r *Router) rewrittenUnseen(pod *Pod, live *corev1.Container) bool {
	written := podstate.Container(&pod.Revision.Template.Spec, live.Name)
	if written == nil || live.Image == written.Image || pod.Updating() {
		return false
	}
	inTrial := r.workload.Inquiry.askNewPod(pod.Revision)
	return inTrial != nil && imageIn(inTrial, live.Name) == written.Image && !r.workload.isEdited(pod, written)
}

// sameVariables allows for values that admission makes from the pod's name.
func sameVariables(live, inTrial []corev1.EnvVar, id string) bool {
	return slices.EqualFunc(live, inTrial, func(a, b corev1.EnvVar) bool {
		return a.Name == b.Name && (a.Value == b.Value || a.Value == strings.ReplaceAll(b.Value, TrialID, id))
	})
}
