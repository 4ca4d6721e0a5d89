package inplace

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// newUpdate returns the update that takes the pod to the target. If another is under way, toward
// whichever revision, the new one takes over what that has yet to apply and its time out of service.
func (p Policy) newUpdate(pod *corev1.Pod, target Target) update {
	anyRevision := target
	anyRevision.Revision = ""
	u := p.readUpdate(pod, anyRevision)
	fresh := u.phase == PhaseIdle || u.onlyAnnounced
	wasAbandoned := u.state.Abandoned

	u.target = target
	u.pending = u.pending.then(target.Change)
	u.gracePeriod = target.GracePeriod
	u.state.ResizeRefusal = ""
	u.state.PlannedRestarts = PlannedRestarts(pod)
	u.state.AdmittedImages = target.AdmittedImages
	u.state.Abandoned = target.Abandon
	if fresh {
		u.state.PreviousRevision = target.From
	}
	staysOnRevision := fresh || (u.state.RestartOnly && u.state.Revision == target.Revision)
	u.state.RestartOnly = staysOnRevision && u.state.PreviousRevision == target.Revision
	switch {
	case target.Abandon:
		u.abandon()
	case fresh:
		u.owedStops = u.stopsForEditedMetadata(pod)
	case wasAbandoned:
		// That has dropped the stops, and may not have taken their metadata back yet.
		u.owedStops = append(u.owedStops, u.stopsOfOlderInstances(pod)...)
	}
	u.owedStops = sets.List(sets.New(u.owedStops...).Insert(target.Restart...))
	return u
}

// abandon takes back what the daemon has been asked to do, or would be. With no template to go back to,
// it also drops what is pending and stops waiting for a resize.
func (u *update) abandon() {
	endsAsItIs := u.target.Template == nil
	keepsChange := u.phase == PhaseRestarting && u.state.Revision == u.target.Revision && !u.state.RestartOnly
	if keepsChange && !endsAsItIs {
		return // its containers must still restart for that
	}
	if endsAsItIs {
		u.pending = Change{}
	}
	u.owedStops = nil
	for name, b := range u.state.Baselines {
		b.Stop = false
		b.Resize = b.Resize && !endsAsItIs
		u.state.Baselines[name] = b
	}
}

// stopsForEditedMetadata names the containers that must restart for a value which someone has put on the
// pod by hand. The pod's label needs no change then, but a variable that reads it still has the old value.
func (u update) stopsForEditedMetadata(pod *corev1.Pod) []string {
	forWhatDiffers := u.effect(pod).stops
	forWholeChange := u.target.effectOf(u.pending, pod, stopOverrides{}).stops
	return slices.DeleteFunc(forWholeChange, func(name string) bool { return slices.Contains(forWhatDiffers, name) })
}

// firstStep picks a step that puts a new update on the pod. It never waits, since nothing is on record yet.
func (u update) firstStep(pod *corev1.Pod, now time.Time) step {
	effect := u.effect(pod)
	nothingBeforeApply := u.gracePeriod == 0 && !effect.Resizes
	// If only the gate were closed, no revision would tell whoever comes next of these restarts.
	fromRevision := len(u.target.Restart) == 0
	if u.phase == PhaseIdle && u.target.drains(effect) && nothingBeforeApply && fromRevision {
		return stepCloseGate
	}

	// Only a drain takes back the announcement of another revision.
	announcesAnother := u.announced != "" && u.announced != u.target.Revision
	if !announcesAnother && decidePending(pod, u, now).step == stepApply {
		return stepApply
	}
	return stepDrain
}
