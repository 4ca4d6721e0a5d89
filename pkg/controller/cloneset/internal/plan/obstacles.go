package plan

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// resolveObstacles ends the in-place updates that cannot complete. Such a pod is replaced if that is
// allowed now, and otherwise goes back to its previous revision and into service.
func (p *planner) resolveObstacles(core []*member) {
	for _, m := range core {
		if m.hasAction || !m.updating() {
			continue
		}
		obstacle := p.obstacleOf(m)
		if obstacle.Cause == "" {
			continue
		}
		p.plan.inquiry.due = true
		replacement := p.notInPlace(obstacle.Cause)
		if obstacle.Final && p.mayReplace(&replacement) && p.budget.take(m) {
			p.retire(m, Recreate, obstacle.Cause)
			continue
		}
		if obstacle.Final && replacement.method == blocked {
			p.blockInPlaceOnly(m, obstacle.Cause)
		}
		p.abandonUpdate(m, obstacle.Cause)
	}
}

func (p *planner) obstacleOf(m *member) Objection {
	if m.progress.Obstacle != "" {
		return Objection{Cause: m.progress.Obstacle, Final: true}
	}
	if m.revision == nil {
		return Objection{}
	}
	return p.Admission.Updates[PodSubject(m.Pod, m.revision.Name)]
}

func (p *planner) mayReplace(r *route) bool {
	return r.method == replace && p.canUpdate() && !p.Set.Spec.UpdateStrategy.Paused && !p.waitsForAdmission(r)
}

// abandonUpdate takes the pod back to the revision that it had.
func (p *planner) abandonUpdate(m *member, cause string) {
	previous := p.previousRevisionOf(m)
	if m.progress.Abandoned || !decoded(m.revision) || !decoded(previous) || previous == m.revision {
		return
	}
	change, err := p.changeBetween(m.revision, previous)
	if err != nil {
		return
	}
	target := p.target(previous, change)
	target.Abandon = true
	if p.newPodOf(previous) == nil {
		keepRewrittenImages(&target, m.Pod)
	}
	if len(target.EffectOn(m.Pod).Restarts) > 0 && !p.budget.take(m) {
		return
	}
	// The API server's objections can be checked again by a dry run. The node's cannot, so the pod remembers them.
	if m.progress.Obstacle != "" {
		follow, note := target.Decorate, apiobject.ClipMessage(m.revision.Name+": "+m.progress.Obstacle)
		target.Decorate = func(pod *corev1.Pod, phase inplace.Phase) {
			follow(pod, phase)
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AbandonedUpdateAnnotation, note)
		}
	}
	p.act(m, Action{Verb: UpdateInPlace, Target: target, Cause: cause})
}

// previousRevisionOf returns the revision that the pod had before its update, or nil. If its record is lost,
// or an earlier release wrote it, that was most likely the stable revision or the last available one.
func (p *planner) previousRevisionOf(m *member) *revision.Revision {
	switch {
	case m.progress.From != "":
		return p.History.Named(m.progress.From)
	case p.current == m.revision && p.current != p.template:
		return cmp.Or(p.History.Named(p.Set.Status.LastAvailableRevision), p.current)
	default:
		return p.current
	}
}

func decoded(r *revision.Revision) bool { return r != nil && r.Template != nil }

// keepRewrittenImages stands in for a dry run: an image that resembles the target's is what admission made of it.
func keepRewrittenImages(target *inplace.Target, pod *corev1.Pod) {
	target.Change.Images = maps.Clone(target.Change.Images)
	target.AdmittedImages = map[string]string{}
	for _, container := range podstate.LongRunning(&target.Template.Spec) {
		live := podstate.Container(&pod.Spec, container.Name)
		if live != nil && live.Image != container.Image && resembles(live.Image, container.Image) {
			target.Change.Images[container.Name] = live.Image
			target.AdmittedImages[container.Name] = live.Image
		}
	}
}

// abandonedCause says why the pod gave up its update to this revision, or "".
func abandonedCause(pod *corev1.Pod, to *revision.Revision) string {
	name, cause, _ := strings.Cut(pod.Annotations[v1alpha1.AbandonedUpdateAnnotation], ": ")
	if to == nil || name != to.Name {
		return ""
	}
	return cmp.Or(cause, "its update was abandoned")
}
