package rollout

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// ReportEdits names the first pod that has the template's revision and not its images. Berth leaves such
// a pod alone until its next update, since someone may be debugging it.
func ReportEdits(b *Builder, staying Pods) {
	pod := staying.FirstByName(func(pod *Pod) bool { return pod.Edit != "" })
	if pod == nil {
		return
	}
	message := fmt.Sprintf("pod %s was edited: %s; set the image back, or delete the pod", pod.Name, pod.Edit)
	b.Wait(pod, *failure(v1alpha1.ReasonPodEdited, message))
}

// editOf says how someone has changed the pod's images since it got its revision, or "".
func (w *Workload) editOf(pod *Pod) string {
	for _, written := range podstate.LongRunning(&pod.Revision.Template.Spec) {
		if w.isEdited(pod, written) {
			live := podstate.Container(&pod.Spec, written.Name)
			return fmt.Sprintf("container %s has the image %s, not %s", written.Name, live.Image, written.Image)
		}
	}
	return ""
}

// isEdited tells an edit from admission's rewriting, for a container as the pod's own revision has it.
func (w *Workload) isEdited(pod *Pod, written *corev1.Container) bool {
	live := podstate.Container(&pod.Spec, written.Name)
	if live == nil || live.Image == written.Image || pod.Updating() {
		return false
	}
	// The spec is as admission left it, so only the revision's label can have been changed.
	if pod.Generation == 1 {
		return !resembles(live.Image, written.Image) && someRevisionGives(w.Revisions.History, live)
	}
	if inplace.AdmittedImages(pod.Pod)[written.Name] == live.Image {
		return false
	}
	newPod := w.Inquiry.askNewPod(pod.Revision)
	if newPod == nil {
		w.Inquiry.insist()
		return !resembles(live.Image, written.Image)
	}
	admitted := imageIn(newPod, written.Name)
	// Admission pins tags to digests, and this tag has moved since.
	if name, _, pinned := strings.Cut(admitted, "@"); pinned && !strings.Contains(written.Image, "@") {
		return !strings.HasPrefix(live.Image, name+"@")
	}
	return live.Image != admitted
}

// rewrittenImages stands in for a dry run: an image of the pod that resembles the template's, and that no revision
// names, is what admission made of it.
func (w *Workload) rewrittenImages(template *corev1.PodTemplateSpec, pod *Pod) map[string]string {
	images := map[string]string{}
	for _, written := range podstate.LongRunning(&template.Spec) {
		live := podstate.Container(&pod.Spec, written.Name)
		if live == nil || live.Image == written.Image || !resembles(live.Image, written.Image) {
			continue
		}
		namesIt := func(r *revision.Revision) bool {
			return hasTemplate(r) && imageIn(r.Template, live.Name) == live.Image
		}
		if !slices.ContainsFunc(w.Revisions.History, namesIt) {
			images[written.Name] = live.Image
		}
	}
	return images
}

func someRevisionGives(history revision.History, live *corev1.Container) bool {
	return slices.ContainsFunc(history, func(r *revision.Revision) bool {
		return r.Template != nil && resembles(live.Image, imageIn(r.Template, live.Name))
	})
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
	live = path.Base(live)
	written = path.Base(written)
	if live == written || live == written+":latest" {
		return true
	}
	name, _, pinned := strings.Cut(live, "@")
	repository, _, _ := strings.Cut(written, ":")
	return pinned && (name == written || name == repository)
}

// MadeFromOlder returns a test for the pods that show a trait of the older of two templates. Resources alone
// never make a pod pass for updated: it is then taken to be of the one that is not wanted.
func MadeFromOlder(older, newer *corev1.PodTemplateSpec, wantsOlder bool) func(*corev1.Pod) bool {
	change, err := inplace.DefaultChange(older, newer)
	return func(pod *corev1.Pod) bool {
		if err != nil {
			return false
		}
		hasOldMetadata := keepsAny(pod.Labels, older.Labels, change.Labels) ||
			keepsAny(pod.Annotations, older.Annotations, change.Annotations)
		if hasOldMetadata || keepsAnyImage(pod, older, change) {
			return true
		}
		// Admission may give every new pod other resources than its template's, so these are the last thing to go by.
		showsNewer := len(change.Labels)+len(change.Annotations) > 0 || hasAnyNewImage(pod, change)
		return !wantsOlder && !showsNewer && change.EffectOn(pod, newer).Resizes
	}
}

func hasAnyNewImage(pod *corev1.Pod, change inplace.Change) bool {
	for name, image := range change.Images {
		if live := podstate.Container(&pod.Spec, name); live != nil && resembles(live.Image, image) {
			return true
		}
	}
	return false
}

func keepsAny(live, older map[string]string, changes map[string]*string) bool {
	for key := range changes {
		if live[key] == older[key] {
			return true
		}
	}
	return false
}

func keepsAnyImage(pod *corev1.Pod, older *corev1.PodTemplateSpec, change inplace.Change) bool {
	for name, image := range change.Images {
		live := podstate.Container(&pod.Spec, name)
		if live != nil && live.Image != image && resembles(live.Image, imageIn(older, name)) {
			return true
		}
	}
	return false
}
