package plan

import (
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// cancelDeletions takes back from their preDelete hook the pods that the set needs after all, and returns them.
func cancelDeletions(b *rollout.Builder, set *set, r *rollout.Rollout, pods pods) (cancelled rollout.Pods) {
	if lifecycle.MarksNotReady(set.hooks.PreDelete) || lifecycle.MarksNotReady(set.hooks.InPlaceUpdate) {
		return nil
	}
	staying := pods.active.Filter(pods.stays)
	missing := set.limits.Replicas - len(staying)
	old := staying.Count(r.Goal.IsOld)

	for _, pod := range pods.active.Filter(pods.leaving.Has) {
		if len(cancelled) >= missing {
			break
		}
		// One in mid-update must finish first, since an obstacle to that may be why it is leaving.
		mayReturn := !pods.specified.Has(pod) && !pod.Updating() && lifecycle.Holds(set.hooks.PreDelete, pod.Pod)
		if !mayReturn || wouldBeReplaced(r, pod, old) {
			continue
		}
		cancelled = append(cancelled, pod)
		if r.Goal.IsOld(pod) {
			old++
		}
		upkeep := upkeepToEnter(set.hooks, pod.Pod, v1alpha1.LifecycleStatePreparingNormal)
		b.Do(Maintain{Pod: pod.Pod, Upkeep: upkeep})
	}
	return cancelled
}

// wouldBeReplaced reports whether a pod that joined so many other old pods would be deleted again at once.
func wouldBeReplaced(r *rollout.Rollout, pod *rollout.Pod, otherOld int) bool {
	due := r.Goal.IsOld(pod) && r.Goal.CanUpdate() && otherOld >= r.Goal.KeepOld
	if due || r.Goal.IsStranded(pod) {
		return r.Routes.Of(pod).Method == rollout.Replace
	}
	return pod.Owed != nil && r.Goal.CanUpdate() && r.Routes.OfRestart(pod).Method == rollout.Replace
}

// scaleIn deletes pods for any cause but an update.
type scaleIn struct {
	set    *set
	goal   *rollout.Goal
	claims *claims
}

// deleteAfterHook deletes the pods that their preDelete hook has let go. They were charged for on entering it.
func (s scaleIn) deleteAfterHook(b *rollout.Builder, pods pods, core int) {
	const cause = "its preDelete hook has let it go"
	missing := s.goal.Limits.Replicas - core - s.claims.kept()
	for _, pod := range pods.active.Filter(pods.leaving.Has) {
		if lifecycle.Holds(s.set.hooks.PreDelete, pod.Pod) {
			continue
		}
		if missing > 0 && !pods.specified.Has(pod) && !isSurgePod(pod.Pod) {
			b.Do(rollout.Recreate(deletionOf(pod, cause)))
			missing--
			continue
		}
		b.Do(s.deletion(pod, cause))
	}
}

func (s scaleIn) deleteSpecified(b *rollout.Builder, specified rollout.Pods) {
	for _, pod := range s.set.inDeletionOrder(specified) {
		if b.MayTake(pod) {
			b.Remove(pod, s.deletion(pod, "deletion was requested"))
		}
	}
}

// deleteExcess deletes the pods beyond wanted, as far as the budget allows, and returns the others.
func (s scaleIn) deleteExcess(b *rollout.Builder, core rollout.Pods, wanted int) (kept rollout.Pods) {
	excess := len(core) - wanted
	if excess <= 0 {
		return core
	}
	for _, pod := range s.inScaleInOrder(core) {
		if excess > 0 && b.MayTake(pod) {
			b.Remove(pod, s.deletion(pod, "scaling in"))
			excess--
			continue
		}
		kept = append(kept, pod)
	}
	return kept
}

// inScaleInOrder takes pods that do not serve, then old pods beyond the partition, then new pods, then
// old ones. The last new pod beside old ones is a canary, and goes only if nothing else can.
func (s scaleIn) inScaleInOrder(core rollout.Pods) rollout.Pods {
	old := s.set.inDeletionOrder(core.Filter(s.goal.IsOld))
	slices.SortStableFunc(old, s.goal.ReturningFirst(s.set.revisions().Template))
	updated := s.set.inDeletionOrder(core.Filter(s.goal.IsUpdated))

	var canary rollout.Pods
	if last := len(updated) - 1; last >= 0 && len(old) > 0 && s.wantsCanary(updated[last]) {
		updated, canary = updated[:last], updated[last:]
	}
	beyondPartition := max(len(old)-s.goal.KeepOld, 0)
	order := slices.Concat(old[:beyondPartition], updated, old[beyondPartition:])
	slices.SortStableFunc(order, func(a, b *rollout.Pod) int { return rollout.TrueFirst(!a.IsReady(), !b.IsReady()) })
	return append(order, canary...)
}

// wantsCanary is true if the partition asks for an updated pod, or if this one works and old pods remain beside it.
func (s scaleIn) wantsCanary(pod *rollout.Pod) bool {
	replicas := s.goal.Limits.Replicas
	return s.goal.KeepOld < replicas || (pod.IsReady() && replicas > 1)
}

// deleteExtras deletes the extras beyond wanted, and those that an abandoned revision or
// configuration keeps from serving. It returns the others.
func (s scaleIn) deleteExtras(b *rollout.Builder, extras rollout.Pods, wanted int) (kept rollout.Pods) {
	excess := len(extras) - wanted
	for _, pod := range s.set.inDeletionOrder(extras) {
		abandoned := pod.Revision == nil || pod.Revision != s.goal.StandIn()
		useless := (abandoned || pod.Owed != nil) && !pod.IsReady()
		if (excess > 0 || useless) && b.MayTake(pod) {
			b.Remove(pod, s.deletion(pod, "its surge is over"))
			excess--
			continue
		}
		kept = append(kept, pod)
	}
	return kept
}

// deletion deletes a pod, or begins its preDelete hook.
func (s scaleIn) deletion(pod *rollout.Pod, cause string) rollout.Action {
	if claim := s.claims.lost[pod.Pod]; claim != "" {
		cause = "its claim " + claim + " was deleted before it started"
	}
	return s.set.afterPreDeleteHook(pod, deletionOf(pod, cause))
}
