package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// This file compares what a pod really has with what its revision, or a new pod, would have.

// editOf says how someone has changed the pod's images since it got its revision, or "".
func (p *planner) editOf(m *member) string {
	for _, container := range podstate.LongRunning(&m.revision.Template.Spec) {
		if p.isEdited(m, container) {
			live := podstate.Container(&m.Spec, container.Name)
			return fmt.Sprintf("container %s has the image %s, not %s", container.Name, live.Image, container.Image)
		}
	}
	return ""
}

// isEdited tells an edit from admission's rewriting, for a container of the pod's own revision.
func (p *planner) isEdited(m *member, container *corev1.Container) bool {
	live := podstate.Container(&m.Spec, container.Name)
	if live == nil || live.Image == container.Image || m.updating() {
		return false
	}
	// The spec is as admission left it, so only the revision's label can have been changed.
	if m.Generation == 1 {
		return !resembles(live.Image, container.Image) && slices.ContainsFunc(p.History, func(r *revision.Revision) bool {
			return r.Template != nil && resembles(live.Image, imageIn(r.Template, container.Name))
		})
	}
	if inplace.AdmittedImages(m.Pod)[container.Name] == live.Image {
		return false
	}
	newPod := p.newPodOf(m.revision)
	if newPod == nil {
		p.plan.inquiry.due = true
		return !resembles(live.Image, container.Image)
	}
	admitted := imageIn(newPod, container.Name)
	// Admission pins tags to digests, and this tag has moved since.
	if name, _, pinned := strings.Cut(admitted, "@"); pinned && !strings.Contains(container.Image, "@") {
		return !strings.HasPrefix(live.Image, name+"@")
	}
	return live.Image != admitted
}

func imageIn(template *corev1.PodTemplateSpec, name string) string {
	if container := podstate.Container(&template.Spec, name); container != nil {
		return container.Image
	}
	return ""
}

// resembles reports whether an image could be another one as admission usually rewrites it:
// web:v1 resembles mirror.example/library/web:v1, web:v1@sha256:… and web@sha256:….
func resembles(live, written string) bool {
	live, written = path.Base(live), path.Base(written)
	name, _, pinned := strings.Cut(live, "@")
	repository, _, _ := strings.Cut(written, ":")
	return live == written || live == written+":latest" || (pinned && (name == written || name == repository))
}

// reportEdits names the first pod that has the template's revision and not its images. Berth leaves such
// a pod alone until its next update, since someone may be debugging it.
func (p *planner) reportEdits() {
	edited := filter(p.active, func(m *member) bool { return m.edited != "" && !m.leaving && !m.specified })
	if len(edited) == 0 {
		return
	}
	first := slices.MinFunc(edited, func(a, b *member) int { return cmp.Compare(a.Name, b.Name) })
	p.block(v1alpha1.ReasonPodEdited,
		fmt.Sprintf("pod %s was edited: %s; set the image back, or delete the pod", first.Name, first.edited))
}

// fitToLivePod widens a change so that it ends in what a new pod would run, whatever has happened to this one.
func (p *planner) fitToLivePod(change inplace.Change, m *member, disturbs bool) (_ inplace.Change, widened bool, _ error) {
	before, after := p.newPodOf(m.revision), p.newPodOf(p.Update)
	change, widened = p.withOwnImages(change, m, disturbs && after != nil)
	disturbs = disturbs || widened
	// For a change of metadata alone it is enough that admission builds the same pod from both revisions.
	compared := before != nil && !p.Admission.Unsteady
	if after == nil || (compared && !disturbs) {
		return change, widened, nil
	}
	if difference := p.injectionDifference(m, after); difference != "" {
		return change, false, errors.New(difference)
	}
	if !disturbs || (compared && sameResources(&m.Spec, &before.Spec)) {
		return change, widened, nil
	}
	change, err := withOwnResources(change, m.Pod, after)
	return change, true, err
}

// withOwnImages adds the images that this pod lacks although the revisions agree on them. An update that
// restarts nothing only undoes edits; any other also catches up with admission.
func (p *planner) withOwnImages(change inplace.Change, m *member, catchUp bool) (_ inplace.Change, widened bool) {
	for _, container := range podstate.LongRunning(&m.revision.Template.Spec) {
		_, named := change.Images[container.Name]
		live := podstate.Container(&m.Spec, container.Name)
		wanted := cmp.Or(p.updateImages[container.Name], imageIn(p.Update.Template, container.Name))
		if named || live == nil || live.Image == wanted || (!catchUp && !p.isEdited(m, container)) {
			continue
		}
		change.Images = maps.Clone(change.Images)
		change.Images[container.Name] = wanted
		widened = true
	}
	return change, widened
}

// withOwnResources adds the resize that a pod needs because it was resized by others, or admitted on other terms.
func withOwnResources(change inplace.Change, pod *corev1.Pod, after *corev1.PodTemplateSpec) (inplace.Change, error) {
	live := after.DeepCopy()
	for _, container := range podstate.LongRunning(&live.Spec) {
		if own := podstate.Container(&pod.Spec, container.Name); own != nil {
			container.Image, container.Resources = own.Image, own.Resources
		}
	}
	fromLive, err := inplace.DefaultChange(live, after)
	if err != nil {
		return change, err
	}
	// What the revisions differ in stays named, to overrule a resize that is parked on the pod.
	for name, values := range change.Resources {
		own := fromLive.Resources[name]
		fromLive.Resources[name] = corev1.ResourceRequirements{
			Requests: union(own.Requests, values.Requests), Limits: union(own.Limits, values.Limits),
		}
	}
	change.Resources = fromLive.Resources
	return change, nil
}

func union(first, second corev1.ResourceList) corev1.ResourceList {
	both := corev1.ResourceList{}
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

func sameResources(live, other *corev1.PodSpec) bool {
	same := func(a, b corev1.Container) bool {
		return maps.EqualFunc(a.Resources.Requests, b.Resources.Requests, resource.Quantity.Equal) &&
			maps.EqualFunc(a.Resources.Limits, b.Resources.Limits, resource.Quantity.Equal)
	}
	return slices.EqualFunc(live.Containers, other.Containers, same) &&
		slices.EqualFunc(live.InitContainers, other.InitContainers, same)
}

// injectionDifference says how a new pod would differ from this one in what admission adds, or "".
// That happens when an injector was installed, upgraded or removed after the pod was created.
func (p *planner) injectionDifference(m *member, newPod *corev1.PodTemplateSpec) string {
	for _, containers := range [][]corev1.Container{newPod.Spec.InitContainers, newPod.Spec.Containers} {
		for i := range containers {
			wanted := &containers[i]
			live := podstate.Container(&m.Spec, wanted.Name)
			switch {
			case live == nil:
				return "it would have the container " + wanted.Name
			case live.Image != wanted.Image && podstate.Container(&p.Update.Template.Spec, wanted.Name) == nil:
				return fmt.Sprintf("container %s would have the image %s", wanted.Name, wanted.Image)
			case p.rewrittenUnseen(m, live):
				return fmt.Sprintf("it gave container %s the image %s, which a dry run does not show", live.Name, live.Image)
			case !p.Admission.Unsteady && !sameVariables(live.Env, wanted.Env, m.Labels[v1alpha1.InstanceIDLabel]):
				return fmt.Sprintf("container %s would have other variables", wanted.Name)
			}
		}
	}
	if len(m.Spec.InitContainers)+len(m.Spec.Containers) > len(newPod.Spec.InitContainers)+len(newPod.Spec.Containers) {
		return "it would have fewer containers"
	}
	return ""
}

// rewrittenUnseen reports whether admission rewrote an image that it leaves alone in a dry run. The webhook
// may be gone, or may skip dry runs, so only a new pod can show what the next image becomes.
func (p *planner) rewrittenUnseen(m *member, live *corev1.Container) bool {
	written, inTrial := podstate.Container(&m.revision.Template.Spec, live.Name), p.newPodOf(m.revision)
	if written == nil || inTrial == nil || live.Image == written.Image || m.updating() {
		return false
	}
	return imageIn(inTrial, live.Name) == written.Image && !p.isEdited(m, written)
}

// sameVariables allows for values that admission makes from the pod's name.
func sameVariables(live, inTrial []corev1.EnvVar, id string) bool {
	return slices.EqualFunc(live, inTrial, func(a, b corev1.EnvVar) bool {
		return a.Name == b.Name && (a.Value == b.Value || a.Value == strings.ReplaceAll(b.Value, TrialID, id))
	})
}
