package plan

import (
	"cmp"
	"fmt"
	"math"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// mostCreations bounds a plan's memory, whatever replicas says. A set with many pods plans seldom, and so may create
// a tenth more of them instead.
const mostCreations = 500

// scaleOut creates pods.
type scaleOut struct {
	set    *set
	goal   *rollout.Goal
	claims *claims
	pods   pods
	// queue has the pods that count toward replicas and are not being deleted.
	queue rollout.Queue
}

// createMissing returns the pods to create now, of so many missing ordinary pods and extras.
func (s scaleOut) createMissing(b *rollout.Builder, missing, missingExtras int) (creations []Creation) {
	failureCounts, backingOff := deleteFinished(b, s.set, s.pods.finished, missing)
	awaitingClaims := s.claims.awaitReserved(b, missing)
	missing -= max(backingOff, awaitingClaims)

	allowed := s.limit(b, missing+max(missingExtras, 0))
	for i, r := range s.chooseRevisions(allowed, missing) {
		creation := Creation{Revision: r, Surge: i >= missing, Track: s.goal.Tracks.OfStarting(r.Name)}
		if i < len(failureCounts) {
			creation.FailedPredecessors = failureCounts[i]
		}
		creations = append(creations, s.claims.reuseFor(creation, i))
	}
	return creations
}

// limit returns how many of the wanted pods maxSurge and scaleStrategy.maxUnavailable allow.
func (s scaleOut) limit(b *rollout.Builder, wanted int) int {
	limits := s.set.limits
	counted := s.pods.active
	if s.set.Labels[v1alpha1.ExcludePreparingDeleteLabel] == "true" {
		counted = counted.Filter(func(pod *rollout.Pod) bool { return !s.pods.leaving.Has(pod) })
	}
	wanted = min(wanted, limits.Replicas+limits.MaxSurge-len(counted))
	if wanted <= 0 {
		return 0
	}
	room := limits.scaleUnavailable - counted.Count(s.holdsUpScaling)
	if room <= 0 {
		message := fmt.Sprintf("scaleStrategy.maxUnavailable is %d, so no pod is created now", limits.scaleUnavailable)
		b.Record(rollout.Wait{Reason: waitForScaleLimit, Message: message})
		return 0
	}
	return min(wanted, room, max(mostCreations, len(s.pods.active)/10))
}

// holdsUpScaling leaves out the pods that wait for the budget, since new pods may be all that can give it.
func (s scaleOut) holdsUpScaling(pod *rollout.Pod) bool {
	hookAnswered := !lifecycle.Holds(s.set.hooks.InPlaceUpdate, pod.Pod)
	waitsToUpdate := pod.State == v1alpha1.LifecycleStatePreparingUpdate && hookAnswered
	waitsToGo := s.pods.specified.Has(pod) && !s.pods.leaving.Has(pod)
	return pod.IsUnavailable() && !waitsToUpdate && !waitsToGo
}

// chooseRevisions returns the revisions of up to count new pods, of which those beyond ordinary are extras.
func (s scaleOut) chooseRevisions(count, ordinary int) (revisions []*revision.Revision) {
	if count == 0 {
		return nil
	}
	oldSide, working := s.oldSide(), s.workingRevision()
	if s.goal.Refusal != "" {
		return s.insteadOfTarget(cmp.Or(working, oldSide), min(count, ordinary))
	}
	if s.goal.Target == nil {
		return nil
	}

	oldMissing := s.missingWithinPartition()
	trials := s.trialsLeft()
	for i := range count {
		switch {
		case i >= ordinary:
			revisions = append(revisions, s.goal.StandIn())
		case i < oldMissing && oldSide != nil:
			revisions = append(revisions, oldSide)
		case trials <= 0 && working != nil:
			revisions = append(revisions, working)
		default:
			revisions = append(revisions, s.goal.Target)
			trials--
		}
	}
	return revisions
}

// insteadOfTarget gives count pods of another revision, if there is one, while the target is refused.
func (s scaleOut) insteadOfTarget(other *revision.Revision, count int) (revisions []*revision.Revision) {
	if other == nil || other == s.goal.Target {
		return nil
	}
	for range count {
		revisions = append(revisions, other)
	}
	return revisions
}

// missingWithinPartition is zero after a revert or a rollback, when a new old pod would be brought back at once.
func (s scaleOut) missingWithinPartition() int {
	if s.goal.Reason != rollout.NewTemplate {
		return 0
	}
	return s.goal.KeepOld - s.queue.All.Count(s.goal.IsOld)
}

// trialsLeft is how many more pods may be created from the target. While that is known or feared
// not to run, the others come from a revision that works, and are updated later like any old pod.
func (s scaleOut) trialsLeft() int {
	if !s.goal.CanUpdate() || s.goal.Reason != rollout.NewTemplate {
		return math.MaxInt
	}
	if s.queue.ImageHold.InForce() {
		return 0
	}
	updated := s.queue.All.Filter(s.goal.IsUpdated)
	failing := updated.Any(func(pod *rollout.Pod) bool { return rollout.ContainerFault(pod.Pod) != "" })
	if !failing || updated.Any((*rollout.Pod).IsReady) {
		return math.MaxInt
	}
	// The rollout may fill its budget with failing pods. Were it denied one, it would replace old pods without end.
	return s.goal.Limits.Wave() - len(updated)
}

// workingRevision returns the old revision that is likeliest to give a pod that runs, or nil.
func (s scaleOut) workingRevision() *revision.Revision {
	if s.goal.Stable != nil {
		return s.goal.Stable // any other has not passed its steps
	}
	revisions := s.set.revisions()
	ready := s.queue.All.Filter(func(pod *rollout.Pod) bool { return pod.IsReady() && s.goal.IsOld(pod) })
	if revisions.Buildable(revisions.Stable) && ready.Any(runs(revisions.Stable)) {
		return revisions.Stable
	}
	if commonest := s.set.commonestOld(ready, s.goal.Target); commonest != nil {
		return commonest
	}
	if revisions.LastAvailable != s.goal.Target && revisions.Buildable(revisions.LastAvailable) {
		return revisions.LastAvailable
	}
	return nil
}

// oldSide is the revision of new pods within the partition: the stable one, unless the old pods all run others.
func (s scaleOut) oldSide() *revision.Revision {
	if s.goal.Stable != nil {
		return s.goal.Stable
	}
	stable := s.set.revisions().Stable
	commonest := s.set.commonestOld(s.queue.All, s.goal.Target)
	if !s.set.revisions().Buildable(stable) {
		return commonest
	}
	if s.queue.All.Any(runs(stable)) {
		return stable
	}
	return cmp.Or(commonest, stable)
}
