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
		b.Wait(pod, *wait)
		return
	}
	// A pause holds the replacement back, unless the pod has no revision left to go back to, and would get the same.
	isOnlyWayOut := r.Goal.IsUpdated(pod) && !hasTemplate(r.workload.Revisions.previousOf(pod))
	if !r.Goal.CanUpdate() || (r.Goal.Paused && !isOnlyWayOut) {
		return
	}
	if wait := r.admissionGate(pod, route); wait != nil {
		b.Wait(pod, *wait)
		return
	}
	if b.MayTake(pod) {
		b.budget.charge(pod)
		b.Do(r.kind.Replace(pod, cause))
	}
}

// abandonUpdate takes the pod back to the revision that it had.
func (r *Rollout) abandonUpdate(b *Builder, pod *Pod, cause string) {
	target, found := r.workload.wayBack(pod)
	if !found {
		return
	}
	if len(target.EffectOn(pod.Pod).Restarts) > 0 {
		if mayStayWithoutResize(pod, target.Change) && r.workload.askAboutWayBack(pod, target).Final {
			// Admission takes the old image only in a new pod. So this one stays, and serves without its resize.
			stay := r.workload.ownTarget(pod)
			stay.Abandon = true
			b.Do(AbandonUpdate{Pod: pod.Pod, Target: stay, Cause: cause, KeepsRevision: true})
			return
		}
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
		target = withRewrittenImages(target, pod.Pod)
	}
	return target, true
}

// mayStayWithoutResize reports whether the pod waits for a resize, and can owe no restart for its metadata.
// To abandon an update drops such restarts.
func mayStayWithoutResize(pod *Pod, back inplace.Change) bool {
	awaitsResize := podstate.Is(pod.Pod, corev1.PodResizePending, corev1.ConditionTrue) ||
		podstate.Is(pod.Pod, corev1.PodResizeInProgress, corev1.ConditionTrue)
	mayOweRestart := len(back.Labels)+len(back.Annotations) > 0 || podstate.HasDaemonStops(pod.Pod)
	return awaitsResize && !mayOweRestart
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

// withRewrittenImages stands in for a dry run: an image that resembles the target's is what admission made of it.
func withRewrittenImages(target inplace.Target, pod *corev1.Pod) inplace.Target {
	target.Change.Images = maps.Clone(target.Change.Images)
	target.AdmittedImages = map[string]string{}
	for _, written := range podstate.LongRunning(&target.Template.Spec) {
		live := podstate.Container(&pod.Spec, written.Name)
		if live != nil && live.Image != written.Image && resembles(live.Image, written.Image) {
			target.Change.Images[written.Name] = live.Image
			target.AdmittedImages[written.Name] = live.Image
		}
	}
	return target
}

// AbandonedCause says why the pod gave up its update to a revision, or "".
func AbandonedCause(pod *corev1.Pod, to *revision.Revision) string {
	name, cause, _ := strings.Cut(pod.Annotations[v1alpha1.AbandonedUpdateAnnotation], ": ")
	if to == nil || name != to.Name {
		return ""
	}
	return cmp.Or(cause, "its update was abandoned")
}
