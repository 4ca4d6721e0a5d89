package plan

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// whyNotInPlace says why a held Deployment should go to an ordinary rolling update, or "".
func whyNotInPlace(f *facts, r *rollout.Rollout, deadline deadline) string {
	d, isDeployment := f.Workload.kind.(deployment)
	if !isDeployment || !f.Workload.Held() || f.paused() || deadline.returningTo != nil || r.Goal.IsRollback() {
		return ""
	}
	switch {
	case f.desired == 0, len(f.staying) == 0 && f.seesAllPods():
		return "it has no pods"
	case len(f.replicaSets) > 1:
		return "an earlier rolling update has not finished"
	case len(f.replicaSets) == 1 && !berthv1alpha1.OptsIn(&f.replicaSets[0].Spec.Template):
		return podsFromBeforeOptIn
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate, so two versions must not run at once"
	case f.options.badBudget != "":
		return f.options.badBudget
	case f.Refusal != "":
		return f.Refusal
	case deadline.exceeded && !f.canary.Unfinished():
		return rollout.WithDetail("the update in place has timed out progressing", deadline.stall.Message)
	case !r.Goal.CanUpdate():
		return ""
	default:
		return podNotInPlace(f, r)
	}
}

// podNotInPlace names the first pod that needs replacing. Its ReplicaSet would replace it by another old one.
func podNotInPlace(f *facts, r *rollout.Rollout) string {
	pod := f.staying.FirstByName(func(pod *rollout.Pod) bool { return causeAgainst(f, r, pod) != "" })
	if pod != nil {
		return "pod " + pod.Name + ": " + causeAgainst(f, r, pod)
	}
	if r.Goal.Limits.MaxUnavailable > 0 {
		return ""
	}
	disturbs := func(pod *rollout.Pod) bool { return r.Goal.IsOld(pod) && r.Routes.Of(pod).Method != rollout.Metadata }
	if !f.staying.Any(disturbs) {
		return ""
	}
	return fmt.Sprintf("its maxUnavailable lets none of %d pods be out of service; set %s to update them in place",
		f.desired, berthv1alpha1.MaxUnavailableAnnotation)
}

func causeAgainst(f *facts, r *rollout.Rollout, pod *rollout.Pod) string {
	if obstacle := r.ObstacleOf(pod); pod.Updating() && obstacle.Final {
		return obstacle.Cause
	}
	if r.Goal.IsUpdated(pod) || f.kubeletGate(pod, nil) != nil {
		return ""
	}
	return r.Routes.Of(pod).Cause
}

// handOver prepares an ordinary rolling update, and reports whether it may begin now.
func handOver(b *rollout.Builder, f *facts, r *rollout.Rollout, deadline deadline) (release bool) {
	takeBackStuckUpdates(b, f, *r.Goal, f.staying)
	takesPodsBack := len(b.Actions()) > 0

	worst := r.Images.Await(b, f.staying)
	// A rolling update takes no steps, so only a user can decide on one.
	if worst == rollout.ImageMissing || f.canary.HoldsBack() {
		return false
	}
	if deadline.exceeded {
		// The deadline may have passed on an image that does not exist, and the job which found that may be gone.
		return worst != rollout.ImagePending || !f.staying.Any(r.Images.AwaitsNewJob)
	}
	// Admission may give new pods other images than the template's.
	if cause := f.Admission.Unanswered(r.Goal.Target); cause != "" {
		b.Record(rollout.Wait{Reason: rollout.WaitForAdmission, Message: "the API server: " + cause})
		return false
	}
	if wait := f.waitForConfiguration(); wait != nil {
		b.Record(*wait)
		return false
	}
	hasPulled := worst != rollout.ImagePending && f.seesLabelledPods()
	return hasPulled && !takesPodsBack && f.controllerSeesDrains()
}

// waitForConfiguration keeps a rolling update from making pods that would have to restart at once, or could not start.
func (f *facts) waitForConfiguration() *rollout.Wait {
	if f.desired == 0 {
		return nil
	}
	return f.workload.Configuration.WaitBefore(f.Workload.Template, true)
}

// seesLabelledPods reports whether the snapshot has all pods that the Deployment counts, but for those from before it
// opted in. While a cache lags, there would be no node to pull on.
func (f *facts) seesLabelledPods() bool {
	seen := len(f.staying)
	for _, rs := range f.ReplicaSets {
		if !HasInPlaceLabel(rs) {
			seen += int(max(ptr.Deref(rs.Spec.Replicas, 1), rs.Status.Replicas))
		}
	}
	return f.desired == 0 || seen >= f.Workload.ReportedPods
}

// controllerSeesDrains reports whether the Deployment's controller counts no drained pod as available.
// If it did, it would take that pod's share of the budget a second time.
func (f *facts) controllerSeesDrains() bool {
	if !f.active.Any((*rollout.Pod).Updating) {
		return true
	}
	serving := f.active.Count(func(pod *rollout.Pod) bool { return pod.Health >= rollout.Serving })
	for _, rs := range f.replicaSets {
		if !HasInPlaceLabel(rs) {
			serving += int(rs.Status.AvailableReplicas)
		}
	}
	return int(f.Workload.kind.(deployment).Status.AvailableReplicas) <= serving
}

// replaceBrokenPods deletes the pods that an update in place has left out of service in the ReplicaSet that has the
// Deployment's template, where Berth may not update them. With three pods and maxUnavailable 25%: one is broken in
// place, the deadline passes, and the user undoes the rolling update. The Deployment's controller then waits for that
// pod before it removes any other. After a revert that leaves no budget, it does not even know that the pod is old.
func replaceBrokenPods(b *rollout.Builder, f *facts) {
	leftToItsController := f.rolling() || f.isReleasedWithoutBudget()
	if !leftToItsController || !f.Workload.Observed || f.workload.Revisions.Template == nil {
		return
	}
	for _, pod := range f.staying {
		inNewReplicaSet := f.replicaSets.of(pod.Pod).revision == f.workload.Revisions.Template
		broken := !pod.IsReady() && pod.Progress.Phase != inplace.PhaseDraining
		// Only Berth gives that label, so the pod's successor is never deleted in its turn.
		updatedInPlace := rollout.RevisionLabel(pod.Pod) != ""
		if inNewReplicaSet && updatedInPlace && f.isOld(pod) && broken {
			const cause = "it is out of service with a template that the Deployment has given up"
			b.Do(rollout.Recreate{Pod: pod.Pod, Cause: cause, OnlyIfUnchanged: true})
		}
		if pod.Owed != nil && pod.Health == rollout.Down && !f.paused() {
			restartByReplacing(b, f, pod)
		}
	}
}

func (f *facts) isReleasedWithoutBudget() bool {
	noBudget := f.options.badBudget != "" || f.options.limits.MaxUnavailable == 0
	released := !f.Workload.Held() && !f.paused()
	return f.Workload.Kind == apiobject.Deployment && noBudget && released
}

// restartByReplacing makes the restart that a pod owes. A rolling update that a bad value has stopped would otherwise
// not go on after its correction. The pod is out of service, so this takes nothing from the Deployment's budget.
func restartByReplacing(b *rollout.Builder, f *facts, pod *rollout.Pod) {
	if wait := f.workload.Configuration.WaitBefore(pod.Revision.Template, true); wait != nil {
		b.Wait(pod, *wait)
		return
	}
	cause := "it is out of service, and awaits " + pod.Owed.Cause
	b.Do(rollout.Recreate{Pod: pod.Pod, Cause: cause, OnlyIfUnchanged: true})
}

// seesAllPods reports whether the snapshot has as many pods as the Deployment and its active ReplicaSets count. While
// a cache lags, a commit would give the new template to pods that do not run it.
func (f *facts) seesAllPods() bool {
	counted := 0
	for _, rs := range f.replicaSets {
		if rs.Status.ObservedGeneration < rs.Generation {
			return false
		}
		counted += int(rs.Status.Replicas)
	}
	return len(f.staying) >= max(counted, f.Workload.ReportedPods)
}

// finishHold ends a Deployment's update in place once all its pods are updated and available: first the commit,
// and then the release. It also releases a Deployment that has the mark and is not paused.
func finishHold(b *rollout.Builder, f *facts) (commit *Commit, release bool) {
	if !f.Workload.Held() {
		// Someone may have ended the hold in the moment before the commit.
		if copies := inactiveCopies(f); len(copies) > 0 && f.complete() && len(f.replicaSets) == 1 {
			commit = deleteOnceEmpty(b, f, copies)
		}
		return commit, f.Workload.Marked()
	}
	unfinished := func(pod *rollout.Pod) bool { return f.isOld(pod) || pod.IsUnavailable() }
	if f.paused() || !f.Workload.Observed || len(f.replicaSets) != 1 {
		return nil, false
	}
	if !f.seesAllPods() || f.staying.Any(unfinished) || f.canary.JudgesTemplate() {
		return nil, false
	}
	// Pods that are on their way back prove nothing about the template.
	if len(b.Actions()) > 0 || f.workload.Revisions.Template == nil || f.Status.RolledBackRevision != "" {
		return nil, false
	}
	d := f.Workload.kind.(deployment)
	if f.hasOldReplicaSet {
		return planCommit(b, f, d), false
	}
	if copies := inactiveCopies(f); len(copies) > 0 {
		return deleteOnceEmpty(b, f, copies), false
	}
	// Until its controller has seen the commit, it would make a new ReplicaSet.
	return nil, !d.reportsOldPods() && d.Status.Replicas > 0
}
