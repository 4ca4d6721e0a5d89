package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// wave is what the gates need to know while startUpdates goes through the queue.
type wave struct {
	*Rollout
	builder *Builder
	queue   Queue
	// stoppedBy is the pod that stops an InPlaceOnly rollout, or nil.
	stoppedBy *Pod
	// targetProven says that some pod is ready on the target revision.
	targetProven bool
	// losesCanary says that the plan deletes a pod that has the target and the present configuration.
	losesCanary bool

	// These change from pod to pod.

	// room is how many more pods the partition lets be on the target.
	room int
	// targetTried says that some pod is on the target, or on its way there.
	targetTried bool
	// someoneWaits says that a pod further up the queue waits for its image or the budget.
	someoneWaits bool
}

func (r *Rollout) newWave(b *Builder, queue Queue) *wave {
	updated := queue.All.Count(r.Goal.IsUpdated)
	w := &wave{
		Rollout:      r,
		builder:      b,
		queue:        queue,
		targetProven: r.active.Any(r.Goal.IsUpdatedAndReady),
		room:         r.Goal.Limits.Replicas - r.Goal.KeepOld - updated,
		targetTried:  updated > 0,
	}
	removed := r.active.Filter(func(pod *Pod) bool { return b.removed.Has(pod) && r.Goal.IsUpdated(pod) })
	w.losesCanary = removed.Any((*Pod).HasConfiguration)
	if r.Goal.Stable != nil {
		// The deletion of a canary may yet fail, and so makes no room in its step.
		w.room -= len(removed)
	}
	if r.Goal.Strategy == InPlaceOnly {
		w.stoppedBy = queue.All.FirstByName(func(pod *Pod) bool { return r.failureOnNode(pod) != "" })
	}
	return w
}

// gatesForAnyRoute decide whether a pod may be updated at all.
func (w *wave) gatesForAnyRoute() Gates {
	shared := Gates{w.strategyGate, w.admissionGate, w.stopGate, w.imageHoldGate, w.partitionGate}
	return slices.Concat(w.kind.Gates(), shared)
}

// gatesForDisruption decide whether it may be taken out of service now.
func (w *wave) gatesForDisruption() Gates {
	return Gates{w.orderGate, w.imageGate, w.configurationGate, w.budgetGate}
}

// gatesForStaying stand in for gatesForAnyRoute where a pod keeps its revision.
func (w *wave) gatesForStaying() Gates {
	return slices.Concat(w.kind.Gates(), Gates{w.strategyGate, w.admissionGate, w.stopGate, w.surgeGate, w.stepGate})
}

// strategyGate stops a pod that would have to be replaced under InPlaceOnly.
func (r *Rollout) strategyGate(pod *Pod, route *Route) *Wait {
	if route.Method != Blocked {
		return nil
	}
	return r.notPossibleInPlace(pod, cmp.Or(pod.Progress.Obstacle, route.Cause))
}

func (r *Rollout) notPossibleInPlace(pod *Pod, cause string) *Wait {
	if r.Goal.Reason == BeyondStep {
		message := fmt.Sprintf("a later step to take in pod %s, which cannot go back in place: %s", pod.Name, cause)
		return &Wait{Reason: WaitForPartition, Message: message}
	}
	message := fmt.Sprintf("pod %s cannot be updated and %s: %s", pod.Name, r.workload.InPlaceOnlyBecause, cause)
	return failure(v1alpha1.ReasonInPlaceUpdateNotPossible, message)
}

// admissionGate waits until the API server has said that it takes the update.
func (r *Rollout) admissionGate(pod *Pod, route *Route) *Wait {
	objection, reason := route.objection, v1alpha1.ReasonFailedUpdatePodInPlace
	// A final objection to the template is the goal's Refusal. One to a rollback's target rules out only new pods.
	creation := r.workload.Inquiry.answers.Creations[r.Routes.destination(pod, route).Name]
	if creation.Cause != "" && (!creation.Final || route.Method == Replace) {
		objection, reason = creation, v1alpha1.ReasonFailedCreate
	}
	switch {
	case objection.Cause == "":
		return nil
	case objection.Final || objection.Lasting:
		return failure(reason, objection.Cause)
	default:
		return &Wait{Reason: WaitForAdmission, Message: "the API server: " + objection.Cause}
	}
}

// stopGate ends an InPlaceOnly rollout at the first pod that fails. What stopped that pod
// on its node may stop the next, and no new pod can make up for it.
func (w *wave) stopGate(pod *Pod, route *Route) *Wait {
	if w.stoppedBy == nil || route.Method != Restart || pod.Updating() {
		return nil
	}
	// That pod may be within the partition, and so not say so itself.
	return w.notPossibleInPlace(w.stoppedBy, w.failureOnNode(w.stoppedBy))
}

// failureOnNode says why the pod's node cannot complete, or did not complete, its update; or "".
func (r *Rollout) failureOnNode(pod *Pod) string {
	return cmp.Or(pod.Progress.Obstacle, AbandonedCause(pod.Pod, r.Goal.Target))
}

// imageHoldGate makes a pod with no daemon to ask wait for what other nodes find out about the images.
func (w *wave) imageHoldGate(pod *Pod, _ *Route) *Wait {
	if !w.queue.ImageHold.Holds(pod) {
		return nil
	}
	return w.Images.waitOf(w.queue.ImageHold.witness)
}

// partitionGate keeps updates in place from adding to pods that surged, beyond what the partition allows.
func (w *wave) partitionGate(_ *Pod, route *Route) *Wait {
	if route.Method == Replace || w.room > 0 {
		return nil
	}
	return &Wait{Reason: WaitForPartition}
}

// orderGate keeps a serving pod from overtaking one that has to wait, if the order is strict.
func (w *wave) orderGate(pod *Pod, _ *Route) *Wait {
	overtakes := w.someoneWaits && pod.IsReady() && !pod.charged()
	if !w.queue.strict || !overtakes {
		return nil
	}
	return &Wait{Reason: WaitForTurn}
}

// imageGate is pull first: a pod restarts only when its node has the new images.
func (w *wave) imageGate(pod *Pod, route *Route) *Wait {
	// Jobs pull only the target's images, which a pod within the partition does not get. A pod that is down has
	// nothing to lose by its restart.
	if route.Stays && (w.Goal.IsOld(pod) || !pod.IsReady()) {
		return nil
	}
	switch state := w.Images.StateOf(pod); {
	case state == ImageMissing:
		return w.Images.waitOf(pod)
	case state == ImageReady, pod.Updating(): // a pod that is out of service gains nothing by waiting
		return nil
	case state == ImagePending:
		wait := w.Images.waitOf(pod)
		wait.KeepsHook = true
		return wait
	case w.targetTried && !w.targetProven && !route.Stays:
		// The pull's failure proves nothing, so one pod finds out for all. That pod may never get ready, so this one
		// must not wait out of service.
		return &Wait{Reason: WaitForTrialPod, KeepsHook: !w.kind.HookDrains()}
	default:
		return nil
	}
}

// budgetGate keeps to maxUnavailable.
func (w *wave) budgetGate(pod *Pod, route *Route) *Wait {
	hasRoom := w.builder.budget.updates > 0 || w.needsNoRoom(pod, route)
	if hasRoom && w.builder.MayTake(pod) {
		return nil
	}
	// The pods that have the room may never get ready, so this one must not wait out of service.
	isDrainedByHook := w.kind.HookDrains() && pod.Health == Down
	return &Wait{Reason: WaitForBudget, KeepsHook: route.Method == Restart && !isDrainedByHook}
}

// needsNoRoom lets a broken pod within the partition restart where maxUnavailable is 0. No surge pod stands in for it.
func (w *wave) needsNoRoom(pod *Pod, route *Route) bool {
	withinPartition := route.Stays && w.Goal.IsOld(pod)
	return withinPartition && pod.Health == Down && w.Goal.Limits.MaxUnavailable == 0
}
