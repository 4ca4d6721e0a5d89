package promise

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

type canary = berthv1alpha1.CanaryStatus

// observeSteps judges a RolloutState's record of the steps, and keeps it if it is Berth's.
func (s *set) observeSteps(change Change, state *berthv1alpha1.RolloutState) error {
	before, after := s.canary, state.Status.Canary
	unchanged := s.state != nil && equality.Semantic.DeepEqual(s.state.Status.Canary, after)
	if change.Gone || !change.ByBerth || unchanged {
		return nil
	}
	s.canary = after
	for _, p := range s.pods {
		p.arrival.anew = false
	}
	if after == nil || after.Run == "" {
		return nil
	}
	if before == nil || before.Run != after.Run {
		before = &canary{Run: after.Run, Step: 1, Steps: after.Steps, Phase: berthv1alpha1.CanaryUpdating}
	}
	decided := func(action berthv1alpha1.DecisionAction) bool {
		wanted := berthv1alpha1.Decision{Action: action, Run: before.Run, Step: before.Step}
		return state.Spec.Decision != nil && *state.Spec.Decision == wanted
	}
	if problem := transitionProblem(before, after, decided, change.At); problem != "" {
		return Broken(Steps, "%s goes from %s at step %d to %s at step %d: %s",
			state.Name, before.Phase, before.Step, after.Phase, after.Step, problem)
	}
	return nil
}

// transitionProblem says what is wrong with two records of one run, or returns "".
func transitionProblem(before, after *canary, decided func(berthv1alpha1.DecisionAction) bool, now time.Time) string {
	begun := before.Step > 1 || before.ReachedAt != nil
	becomes := func(phase berthv1alpha1.CanaryPhase) bool { return after.Phase == phase && before.Phase != phase }
	switch {
	case begun && !slices.Equal(before.Steps, after.Steps):
		return "its steps have changed"
	case becomes(berthv1alpha1.CanaryPromoted) && !decided(berthv1alpha1.PromoteFully):
		return "nobody has promoted it"
	case becomes(berthv1alpha1.CanaryComplete) && before.Phase.InSteps() && int(after.Step) <= len(after.Steps):
		return "it has steps left"
	case before.Phase.Stopped() && !after.Phase.Stopped() && after.Phase != berthv1alpha1.CanaryBypassed:
		return "it had stopped"
	case after.Step == before.Step:
		return ""
	}
	// A promotion may be followed at once by a step that has its pods, and asks for nothing more.
	passed := *before
	if decided(berthv1alpha1.Promote) {
		passed = canary{Step: before.Step + 1}
	}
	if after.Step == passed.Step {
		return ""
	}
	return passingProblem(&passed, after, now)
}

// passingProblem says why a step should not have passed by itself, or returns "".
func passingProblem(before, after *canary, now time.Time) string {
	if after.Step != before.Step+1 {
		return "a step is skipped"
	}
	step := after.Steps[before.Step-1]
	pause, _ := time.ParseDuration(step.Pause)
	if step.Manual {
		return "nobody has promoted it"
	}
	if before.ReachedAt == nil {
		return "the step has not had its pods"
	}
	end := before.ReachedAt.Add(pause)
	if now.Before(end) {
		return "its pause is not over"
	}
	for _, check := range after.Checks {
		latest := check.Latest()
		passes := latest.Result == berthv1alpha1.MeasurementPassed && !latest.At.Time.Before(end)
		if !passes && before.WantedPods > 0 {
			return "check " + check.Name + " has not passed"
		}
	}
	return ""
}

// mostCanaries is how many pods the record lets Berth take to what it rolls out.
func mostCanaries(c *canary) (most int) {
	if c.Phase.Stopped() || c.Phase == berthv1alpha1.CanaryHeld {
		return 0
	}
	if c.PastSteps() {
		return math.MaxInt
	}
	for _, step := range c.Steps[:min(int(c.Step), len(c.Steps))] {
		pods := terms{replicas: int(c.StartReplicas)}.amount(&step.Pods, math.Ceil)
		if step.Pods.Type == intstr.Int {
			pods = min(pods, int(c.StartReplicas))
		}
		most = max(most, pods)
	}
	return most
}

// headingTo is the revision that a pod has, or is being updated to.
func headingTo(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[berthv1alpha1.RevisionLabel], revisionOf(pod))
}

// arrival is when a pod came to head to its revision, and in which run Berth last restarted it for configuration.
type arrival struct {
	version     int64
	byBerth     bool
	underSteps  bool
	restartedIn string
	// anew says that the pod was made as at a creation, since the set had lost its record and all its pods.
	anew bool
}

// steppedRun returns the record that binds Berth at a version, or nil if it may rightly have gone without one.
func (s *set) steppedRun(version int64) *canary {
	if s.canary == nil || s.allows(version, func(t terms) bool { return !t.namesPolicy || t.replicas == 0 }) {
		return nil
	}
	return s.canary
}

// checkArrival judges a pod that is new, or that heads to another revision than before.
func (p *pod) checkArrival(change Change) error {
	p.arrival.version, p.arrival.byBerth = change.Version, change.ByBerth
	s, arrived := p.set, p.latest()
	run, revision := s.steppedRun(change.Version), headingTo(arrived)
	p.arrival.underSteps = run != nil
	if !change.ByBerth || run == nil || isAbandoned(arrived) || s.mayBeStable(revision) {
		return nil
	}
	others := count(s.pods, func(other *pod) bool {
		known := other.arrival.byBerth || other.arrival.version <= change.Seen
		// A surge pod from before the policy only stands in for another, and goes when that is updated.
		standsIn := !other.arrival.underSteps && other.latest().Annotations[v1alpha1.SurgeAnnotation] != ""
		return other != p && known && !standsIn && stays(other, change) && headingTo(other.latest()) == revision
	})
	switch {
	case revision == run.Revision && !run.Phase.InSteps():
		return nil
	case run.Phase == berthv1alpha1.CanaryIdle && s.state != nil && s.state.Status.Replicas == 0:
		return nil // a start from no pods is a creation
	case s.beginsAnew(change.Seen):
		p.arrival.anew = true
		return nil // nothing is left to tell it from a creation
	case others > 0 && s.templateNeedsNoSteps():
		return nil // while the template may not run, a new pod gets a revision that does
	case s.templateNeedsNoSteps() && s.partitionKeeps(revision, change.Version):
		return nil
	case revision == run.Revision && run.PastSteps() && s.hasLostRecord():
		return nil // the pods' labels show that no step is left
	case revision == run.Revision && others < mostCanaries(run):
		return nil
	case revision != run.Revision && others == count(s.pods, func(o *pod) bool { return o != p && stays(o, change) }):
		return nil // no pod has anything else, as at a creation
	}
	return Broken(Steps, "%s is pod number %d of %s, and the record is %s at step %d of %v for %s",
		arrived.Name, others+1, revision, run.Phase, run.Step, run.Steps, run.Revision)
}

// templateNeedsNoSteps reports whether the template is promoted in full, or is the stable revision's. The record need
// not show the latter yet.
func (s *set) templateNeedsNoSteps() bool {
	promoted := s.canary.Phase == berthv1alpha1.CanaryPromoted && s.canary.Revision == s.updateRevision
	reported := s.canary.Phase == berthv1alpha1.CanaryIdle && s.canary.StableRevision == s.report.updateRevision
	return promoted || reported || s.canary.StableRevision == s.updateRevision
}

// partitionKeeps reports whether a CloneSet's own partition calls for pods of the revision.
func (s *set) partitionKeeps(revision string, version int64) bool {
	partitioned := s.allows(version, func(t terms) bool { return t.partition > 0 })
	return partitioned && !s.builtIn() && revision == s.cloneSet.Status.CurrentRevision
}

// hasLostRecord reports whether someone else has deleted or edited the record that Berth last stored.
func (s *set) hasLostRecord() bool {
	return s.state == nil || !equality.Semantic.DeepEqual(s.state.Status.Canary, s.canary)
}

// beginsAnew reports whether the set has lost its record and all its pods, and Berth has stored no record since.
func (s *set) beginsAnew(seen int64) bool {
	hasBegun := slices.ContainsFunc(s.pods, func(p *pod) bool { return p.arrival.anew })
	return s.hasLostRecord() && (hasBegun || s.hadNoPods(seen))
}

// hadNoPods reports whether all the set's pods had ended by a version, or came after it.
func (s *set) hadNoPods(version int64) bool {
	return !slices.ContainsFunc(s.pods, func(p *pod) bool { return p.aliveAt(version) })
}

func (s *set) mayBeStable(revision string) bool {
	return revision == "" || revision == s.canary.StableRevision || revision == s.report.lastAvailable
}

// stays is false for a pod that Berth may have known to be on its way out.
func stays(p *pod, change Change) bool {
	leaving := func(pod *corev1.Pod) bool {
		_, specified := pod.Labels[v1alpha1.SpecifiedDeleteLabel]
		named := p.set.allows(change.Version, func(t terms) bool {
			return slices.Contains(t.podsToDelete, pod.Name) || isBeyondReplicas(pod, t)
		})
		givenUp := state(pod) == v1alpha1.LifecycleStatePreparingDelete || p.set.isScaledAway(pod)
		return !alive(pod) || specified || named || givenUp
	}
	return !p.was(change.Seen, 0, leaving)
}

// isBeyondReplicas reports whether a StatefulSet's controller is about to delete the pod.
func isBeyondReplicas(pod *corev1.Pod, t terms) bool {
	ordinal, err := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return controllerKind(pod) == "StatefulSet" && err == nil && ordinal >= t.replicas
}

// checkSteps judges a write that may take a pod to a revision, by an update or a replacement, or to new configuration.
func (c *Checker) checkSteps(w write) error {
	if alive(w.after) && headingTo(w.before) != headingTo(w.after) {
		return w.pod.checkArrival(w.Change)
	}
	s := w.pod.set
	run := s.steppedRun(w.Version)
	if !w.ByBerth || run == nil || !run.Phase.InSteps() || w.mayHaveSeen(outOfService) {
		return nil
	}
	if w.keepsRevision() && !w.mayHaveSeen(restartRequested) {
		return w.checkRestartWithin(run)
	}
	makesTemplatePods := s.builtIn() && controllerKind(w.before) != replicaSetKind
	if !makesTemplatePods || !w.removes() || c.mayOweRestart(w) || run.Revision != s.report.updateRevision {
		return nil
	}
	return c.checkReplacementWithin(w, run)
}

// checkReplacementWithin judges the deletion of a pod whose own controller makes the next from the template.
func (c *Checker) checkReplacementWithin(w write, run *canary) error {
	s := w.pod.set
	// A pod that the run has reached goes only for a later template, such as a revert that no status shows yet.
	if headingTo(w.before) == run.Revision {
		return nil
	}
	isReverted := func(t terms) bool { return equality.Semantic.DeepEqual(t.template, c.templates[run.StableRevision]) }
	if run.Revision != run.StableRevision && w.allowed(isReverted) {
		return nil // a revert takes no steps, and no status need show it yet
	}
	if run.PastSteps() && s.hasLostRecord() {
		return nil // the pods' labels show that no step is left
	}
	old := func(pod *corev1.Pod) bool { return alive(pod) && headingTo(pod) != run.Revision }
	left := count(s.pods, func(other *pod) bool { return other != w.pod && other.was(w.Seen, other.takenAt, old) })
	if !w.allowed(func(t terms) bool { return t.replicas-left <= mostCanaries(run) }) {
		return Broken(Steps, "replacing %s leaves %d old pods, at step %d of %v",
			w.after.Name, left, run.Step, run.Steps)
	}
	return nil
}

func (w write) checkRestartWithin(run *canary) error {
	w.pod.arrival.restartedIn = run.Run
	restartedInRun := func(p *pod) bool { return p.arrival.restartedIn == run.Run && stays(p, w.Change) }
	restarted := count(w.pod.set.pods, restartedInRun)
	if restarted > mostCanaries(run) {
		return Broken(Steps, "%s is pod number %d to restart for configuration, and the record is %s at step %d of %v",
			w.after.Name, restarted, run.Phase, run.Step, run.Steps)
	}
	return nil
}

// returnsPods reports whether the steps may send pods to the stable revision.
func (s *set) returnsPods() bool {
	return s.canary != nil && s.canary.Phase.InSteps() && s.canary.Revision != s.canary.StableRevision
}

// withSteps adds the obstacles that steps make. Those that pass with time are none.
func (s *set) withSteps(o obstacles, pods []*corev1.Pod) obstacles {
	if !s.latestTerms().namesPolicy || s.canary == nil {
		return o
	}
	waitsForUser := []berthv1alpha1.CanaryPhase{
		berthv1alpha1.CanaryAwaitingPromotion, berthv1alpha1.CanaryInconclusive, berthv1alpha1.CanaryHeld,
	}
	phase := s.canary.Phase
	t := s.latestTerms()
	beyondPartition := int(s.canary.WantedPods) > t.replicas-t.partition
	heldByPartition := beyondPartition && strings.Contains(s.report.progress.Message, "a lower partition")
	needsRollingUpdate := strings.Contains(s.report.progress.Message, "need an update in place")
	notPossible := s.report.says(berthv1alpha1.ReasonStepsNotPossible) &&
		(needsRollingUpdate || s.stepLeavesNoMove(pods))
	o.stepsWait = phase.Stopped() || slices.Contains(waitsForUser, phase) || heldByPartition || notPossible
	o.updatesHeld = o.updatesHeld || o.stepsWait
	return o
}

// stepLeavesNoMove reports whether a step has all its pods, and waits for one to restart that the budget holds back.
// To repair a broken old pod would then break the step's limit, and to restart the step's pod would break promise 1.
func (s *set) stepLeavesNoMove(pods []*corev1.Pod) bool {
	t, run := s.latestTerms(), s.canary
	if !t.namesPolicy || run == nil || run.Phase != berthv1alpha1.CanaryUpdating {
		return false
	}
	inStep := count(pods, func(pod *corev1.Pod) bool { return headingTo(pod) == run.Revision })
	budgetIsSpent := count(pods, inService) <= t.replicas-t.unavailable
	return inStep >= mostCanaries(run) && s.report.stalePods > 0 && budgetIsSpent
}

// checkStepsAtRest checks the pods' tracks, and that a rollback has reached them all.
func (s *set) checkStepsAtRest(pods []*corev1.Pod, o obstacles) error {
	run := s.canary
	if !s.latestTerms().namesPolicy || run == nil {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return trackOf(pod) != "" }) && run == nil {
			return Broken(Steps, "%s takes no steps, and its pods have a track", s.GetName())
		}
		return nil
	}
	if err := s.checkTracks(pods); err != nil {
		return err
	}

	rolledBack := run.Phase == berthv1alpha1.CanaryRolledBack || run.Phase == berthv1alpha1.CanaryAborted
	isNamed := func(obstacle string) bool { return strings.Contains(s.report.progress.Message, obstacle) }
	blocked := slices.ContainsFunc([]string{"cannot be updated", "cannot return", "cannot pull"}, isNamed)
	t := s.latestTerms()
	held := t.paused || t.onDelete || t.invalid || t.unavailable == 0 || blocked || o.exhaustBudget()
	notBack := len(pods) - count(pods, s.isStable)
	if rolledBack && s.returnsPods() && !held && notBack > 0 {
		return Broken(Steps, "%s is rolled back, and %d pods are not", s.GetName(), notBack)
	}
	return nil
}

// isStable allows for a Deployment's pod that was never updated, which has its ReplicaSet's revision. That is the
// stable one if there is no other.
func (s *set) isStable(pod *corev1.Pod) bool {
	return cmp.Or(headingTo(pod), s.canary.StableRevision) == s.canary.StableRevision
}

func (s *set) checkTracks(pods []*corev1.Pod) error {
	run := s.canary
	hasOtherOwner := func(pod *corev1.Pod) bool { return ownerOf(pod) != ownerOf(pods[0]) }
	beforeLastStep := !run.PastSteps() || run.Phase.Stopped()
	judgesRevision := s.returnsPods() && beforeLastStep && !slices.ContainsFunc(pods, hasOtherOwner)
	for _, pod := range pods {
		mislabelled := judgesRevision && s.isStable(pod) != (trackOf(pod) == berthv1alpha1.TrackStable)
		if inService(pod) && (!s.builtIn() || labelledInPlace(pod)) && (trackOf(pod) == "" || mislabelled) {
			return Broken(Steps, "%s has the track %q, and the record is %+v", pod.Name, trackOf(pod), *run)
		}
	}
	return nil
}

func trackOf(pod *corev1.Pod) string { return pod.Labels[berthv1alpha1.TrackLabel] }

func ownerOf(pod *corev1.Pod) types.UID {
	return ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{}).UID
}
