package rollout

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// resolveObstacles ends the in-place updates that cannot complete. Such a pod is replaced if that is
// allowed now, and otherwise goes back to its previous revision and into service.
func (r *Rollout) resolveObstacles(b *Builder, pods Pods) {
	for _, pod := range b.Undecided(pods.Filter((*Pod).Updating)) {
		obstacle := r.ObstacleOf(pod)
		if obstacle.Cause == "" {
			continue
		}
		r.workload.Inquiry.insist()
		if obstacle.Final {
			r.replaceIfAllowed(b, pod, obstacle.Cause)
		}
		if !b.actedOn.Has(pod.Pod) {
			r.abandonUpdate(b, pod, obstacle.Cause)
		}
	}
}

// ObstacleOf says what keeps the update that is under way on a pod from completing.
func (r *Rollout) ObstacleOf(pod *Pod) Objection {
	if pod.Progress.Obstacle != "" {
		return Objection{Cause: pod.Progress.Obstacle, Final: true}
	}
	if pod.Revision == nil {
		return Objection{}
	}
	return r.workload.Inquiry.answers.Updates[PodSubject(pod.Pod, pod.Revision.Name)]
}

func (r *Rollout) replaceIfAllowed(b *Builder, pod *Pod, cause string) {
	route := r.Routes.notInPlace(cause)
	if wait := r.strategyGate(pod, route); wait != nil {
		b.waitFirst(pod, *wait) // a pod that is stuck in mid-update says more than one that has not begun
		return
	}
	if !r.mayReplace(pod) {
		return
	}
	// While the target is refused, the new pod is of another revision.
	if wait := r.admissionGate(pod, route); wait != nil && r.Goal.Refusal == "" {
		b.Wait(pod, *wait)
		return
	}
	if b.MayTake(pod) {
		b.budget.charge(pod)
		b.Do(r.kind.Replace(pod, cause))
	}
}

// mayReplace reports whether the goal lets a new pod take the place of one whose update cannot complete.
func (r *Rollout) mayReplace(pod *Pod) bool {
	if r.Goal.Refusal != "" {
		isStuckDrained := pod.Progress.Abandoned && !pod.Progress.Due && hasClosedGate(pod.Pod)
		updatesHeld := r.Goal.Paused || r.Goal.Strategy == OnDelete
		return isStuckDrained && r.Goal.HasSubstitute && !updatesHeld && !r.workload.ReplacingLosesData
	}
	// A pause holds the replacement back, unless the pod has no revision left to go back to, and would get the same.
	isOnlyWayOut := r.Goal.IsUpdated(pod) && !hasTemplate(r.workload.Revisions.previousOf(pod))
	return r.Goal.CanUpdate() && (!r.Goal.Paused || isOnlyWayOut)
}

// abandonUpdate takes the pod back to the revision that it had or, if there is no way back, gives up its resize.
func (r *Rollout) abandonUpdate(b *Builder, pod *Pod, cause string) {
	target, found := r.workload.wayBack(pod)
	restarts := found && len(target.EffectOn(pod.Pod).Restarts) > 0
	mayStay := mayStayWithoutResize(pod)

	// Admission may take the old image only in a new pod.
	var objection Objection
	if restarts && mayStay {
		objection = r.workload.askAboutWayBack(pod, target)
	}
	noWayBack := !found || objection.Final || objection.Lasting
	if noWayBack && mayStay {
		b.Do(r.workload.stayWithoutResize(pod, cause))
		return
	}
	if noWayBack || objection.Cause != "" {
		return
	}

	if restarts {
		if !b.MayTake(pod) {
			return
		}
		b.budget.charge(pod)
	}
	action := AbandonUpdate{Pod: pod.Pod, Target: withoutOwedRestart(target, pod), Cause: cause}
	// The API server's objections can be checked again by a dry run. The node's cannot, so the pod remembers them.
	if pod.Progress.Obstacle != "" {
		action.Note = apiobject.ClipMessage(pod.Revision.Name + ": " + pod.Progress.Obstacle)
	}
	b.Do(action)
}

// wayBack returns the target that undoes the pod's update.
func (w *Workload) wayBack(pod *Pod) (target inplace.Target, found bool) {
	previous := w.Revisions.previousOf(pod)
	bothKnown := hasTemplate(pod.Revision) && hasTemplate(previous)
	isBack := previous == pod.Revision && !pod.Progress.RestartOnly
	if pod.Progress.Abandoned || !bothKnown || isBack {
		return target, false
	}
	change, err := w.changeBetween(pod.Revision, previous)
	if err != nil {
		return target, false
	}
	target = w.target(pod, previous, change)
	target.Abandon = true
	if w.Inquiry.askNewPod(previous) == nil {
		target.AdmittedImages = w.rewrittenImages(previous.Template, pod)
		target.Change.Images = maps.Clone(change.Images)
		maps.Copy(target.Change.Images, target.AdmittedImages)
	}
	return target, true
}

// stayWithoutResize lets a pod that cannot go back serve with the resources that it has.
func (w *Workload) stayWithoutResize(pod *Pod, cause string) AbandonUpdate {
	stay := w.ownTarget(pod)
	stay.Abandon = true
	// With no template the update would end at once, even if its resize may yet restart a container.
	stay.Template = cmp.Or(stay.Template, &corev1.PodTemplateSpec{Spec: pod.Spec})
	return AbandonUpdate{Pod: pod.Pod, Target: stay, Cause: cause, KeepsRevision: true}
}

// mayStayWithoutResize reports whether the pod has its change, and waits for a resize that is not given up yet.
func mayStayWithoutResize(pod *Pod) bool {
	return pod.Progress.Phase == inplace.PhaseRestarting && !pod.Progress.Abandoned && podstate.AwaitsResize(pod.Pod)
}

// askAboutWayBack returns what stands against undoing the pod's update.
func (w *Workload) askAboutWayBack(pod *Pod, back inplace.Target) Objection {
	subject := PodSubject(pod.Pod, back.Revision) + " again"
	w.Inquiry.trials[subject] = Trial{
		Subject:         subject,
		RevisionSubject: subject,
		Pod:             pod.Pod,
		Target:          back,
		NewPodKnown:     w.Inquiry.answers.NewPods[back.Revision] != nil,
	}
	return w.Inquiry.answers.Updates[subject]
}

// AbandonedCause says why the pod gave up its update to a revision, or "".
func AbandonedCause(pod *corev1.Pod, to *revision.Revision) string {
	name, cause, _ := strings.Cut(pod.Annotations[v1alpha1.AbandonedUpdateAnnotation], ": ")
	if to == nil || name != to.Name {
		return ""
	}
	return cmp.Or(cause, "its update was abandoned")
}
