package promise

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// write is one of Berth's changes to a pod that the checker knew before.
type write struct {
	Change
	pod           *pod
	before, after *corev1.Pod
	// noScaleIn says that another write of the same plan accounts for the pod that is too many.
	noScaleIn bool
}

// allowed reports whether any spec that the write may have been planned on passes a test.
func (w write) allowed(test func(terms) bool) bool { return w.pod.set.allows(w.Version, test) }

// mayHaveSeen reports whether any version of the pod that the write may have been planned on matches.
func (w write) mayHaveSeen(matches func(*corev1.Pod) bool) bool {
	return w.pod.was(w.Seen, 0, func(pod *corev1.Pod) bool { return pod != w.after && matches(pod) })
}

func (w write) enters(s v1alpha1.LifecycleState) bool {
	return state(w.before) != s && state(w.after) == s
}

// deletes is false for a pod that only leaves its set.
func (w write) deletes() bool {
	// An earlier write may be judged again after its pod has gone.
	return alive(w.before) && (w.pod.stored == nil || w.Gone || w.pod.stored.DeletionTimestamp != nil)
}

func (w write) closesGate() bool { return alive(w.after) && gateOpen(w.before) && !gateOpen(w.after) }

// updatesInPlace reports whether the write puts an idle pod on its way to another revision.
func (w write) updatesInPlace() bool {
	relabels := alive(w.after) && gateOpen(w.before) && revisionOf(w.before) != revisionOf(w.after)
	return (relabels && !w.onlyNotesRevision()) || w.closesGate()
}

// removes reports whether the write deletes a pod in service, or hands it to its preDelete hook.
func (w write) removes() bool {
	return inService(w.before) && (w.deletes() || w.enters(v1alpha1.LifecycleStatePreparingDelete))
}

// replaces reports whether nothing but an update under these terms explains a removal.
func (w write) replaces(t terms) bool {
	return w.removes() && !w.wasAskedFor(t) && !w.scalesIn(t)
}

// wasAskedFor reports whether a user has chosen the pod for deletion, or it was made only for a surge.
func (w write) wasAskedFor(t terms) bool {
	if w.pod.set.builtIn() {
		return false
	}
	return slices.Contains(t.podsToDelete, w.before.Name) || w.mayHaveSeen(func(pod *corev1.Pod) bool {
		_, specified := pod.Labels[v1alpha1.SpecifiedDeleteLabel]
		return specified || pod.Annotations[v1alpha1.SurgeAnnotation] != ""
	})
}

// scalesIn reports whether the set has enough pods without this one. A built-in kind's own controller scales it.
func (w write) scalesIn(t terms) bool {
	if w.pod.set.builtIn() || w.noScaleIn {
		return false
	}
	awaitsRestart := func(pod *corev1.Pod) bool { return alive(pod) && restartRequested(pod) }
	others := count(w.pod.set.pods, func(other *pod) bool {
		// One that the same plan deletes for a restart still counted when that plan scaled in.
		restarts := other.was(w.Seen, 0, awaitsRestart)
		return other != w.pod && (other.was(w.Seen, other.takenAt, alive) || restarts)
	})
	return others >= t.replicas
}

func (w write) startsUpdate(t terms) bool {
	return w.updatesInPlace() || w.enters(v1alpha1.LifecycleStatePreparingUpdate) || w.replaces(t)
}

// start is the beginning of a pod's in-place update.
type start struct {
	// toward is the set's update revision at version; "" if the pod has not begun to go there.
	toward  string
	version int64
}

// checkRolloutInAnyOrder allows for a plan that scales in one pod and replaces another. The two deletions look alike
// and land in any order, so either may be the replacement; but one of them must be right as that.
func (c *Checker) checkRolloutInAnyOrder(w write) error {
	err := c.checkRollout(w)
	const inHook = v1alpha1.LifecycleStatePreparingDelete
	beginsRemoval := w.enters(inHook) || (w.deletes() && state(w.before) != inHook)
	if !beginsRemoval {
		return err
	}
	if w.allowed(func(t terms) bool { return w.scalesIn(t) && !w.wasAskedFor(t) }) {
		w.pod.scaledIn = &w
		return err
	}
	for _, other := range w.pod.set.pods {
		if err == nil || other.scaledIn == nil || !other.scaledIn.isOfPlanWith(w) {
			continue
		}
		replacement := *other.scaledIn
		replacement.noScaleIn = true
		if c.checkRollout(replacement) == nil {
			other.scaledIn = nil
			w.pod.scaledIn = &w
			return nil
		}
	}
	return err
}

func (w write) isOfPlanWith(later write) bool {
	return w.Version > later.Seen && !w.PlannedAt.IsZero() && w.PlannedAt.Equal(later.PlannedAt)
}

// checkRollout judges a write that may start an update.
func (c *Checker) checkRollout(w write) error {
	s := w.pod.set
	// The pods of a deleted set are garbage, and its last revisions are not followed.
	if !alive(w.before) || c.sets[s.GetUID()] == nil {
		return nil
	}
	if !w.allowed(func(t terms) bool { return (!t.paused && !t.onDelete) || !w.startsUpdate(t) }) {
		return Broken(Paused, "an update of %s starts while %s is paused or has the type OnDelete",
			w.after.Name, s.GetName())
	}
	if restartsOnly, err := c.checkRestartOnly(w); restartsOnly {
		w.pod.restartAt = w.Version
		return cmp.Or(c.checkLeftAlone(w), err)
	}
	if s.builtIn() {
		return cmp.Or(c.checkLeftAlone(w), c.checkTarget(w))
	}
	if !w.allowed(func(t terms) bool { return !w.startsUpdate(t) || w.keepsPartition(t) }) {
		return Broken(Partition, "updating %s leaves %d old pods under %v",
			w.after.Name, w.othersLeftOld(), s.latestTerms())
	}

	if w.updatesInPlace() && !w.mayHaveSeen(outOfService) {
		w.pod.start = start{toward: s.updateRevision, version: w.Version}
	} else if !gateOpen(w.before) && gateOpen(w.after) && revisionOf(w.after) != w.pod.start.toward {
		w.pod.start = start{}
	}
	return c.checkTarget(w)
}

// checkTarget passes a write that is right for one of the templates that it may be meant for.
func (c *Checker) checkTarget(w write) (err error) {
	targets := c.targetsOf(w)
	if w.returnsToStable() && c.templates[w.pod.set.canary.StableRevision] != nil {
		targets = append(targets, c.templates[w.pod.set.canary.StableRevision])
	}
	for _, template := range targets {
		err = cmp.Or(c.checkKnownToFail(w, template), c.checkPullFirst(w, template))
		if err == nil {
			break
		}
	}
	return err
}

// targetsOf returns the templates that Berth may have been taking the pod to, the newest last.
func (c *Checker) targetsOf(w write) (targets []*corev1.PodTemplateSpec) {
	s := w.pod.set
	if !s.builtIn() {
		if template := c.templates[s.updateRevision]; template != nil {
			return append(targets, template)
		}
		return nil
	}
	own := cmp.Or(c.templates[revisionOf(w.before)], w.pod.madeFrom)
	for _, t := range s.terms {
		hasIt := equality.Semantic.DeepEqual(own, t.template) && c.follows(w.before, own)
		if t.inForce(w.Version) && !hasIt {
			targets = append(targets, t.template)
		}
	}
	return targets
}

func outOfService(pod *corev1.Pod) bool { return !inService(pod) }

// keepsPartition lets pass a pod that is out of service: a revert brings those back whatever the partition says.
func (w write) keepsPartition(t terms) bool {
	if w.rollsBack(t) || w.mayHaveSeen(outOfService) {
		return true
	}
	return revisionOf(w.before) != w.pod.set.updateRevision && w.othersLeftOld() >= t.partition
}

// rollsBack reports whether the terms send pods to another revision than the template's.
func (w write) rollsBack(t terms) bool {
	s := w.pod.set
	if (t.autoRollback && s.report.rolledBack) || w.returnsToStable() {
		return true
	}
	updated := func(pod *corev1.Pod) bool { return alive(pod) && revisionOf(pod) == s.updateRevision }
	return t.partitionRollback && t.partition > 0 &&
		count(s.pods, func(p *pod) bool { return p.was(w.Seen, 0, updated) }) > t.replicas-t.partition
}

// returnsToStable reports whether the write may take a canary pod, or one of a superseded revision, back.
func (w write) returnsToStable() bool {
	s := w.pod.set
	return s.returnsPods() && cmp.Or(headingTo(w.before), s.canary.StableRevision) != s.canary.StableRevision
}

func (w write) othersLeftOld() int {
	update := w.pod.set.updateRevision
	old := func(pod *corev1.Pod) bool { return alive(pod) && revisionOf(pod) != update }
	return count(w.pod.set.pods, func(other *pod) bool {
		justStarted := other.start.toward == update && other.start.version > w.Seen
		// One that the same plan replaces for a restart comes back on an old revision.
		comesBack := other.restartAt > w.Seen && other.was(w.Seen, 0, old)
		return other != w.pod && !justStarted && (comesBack || other.was(w.Seen, other.takenAt, old))
	})
}
