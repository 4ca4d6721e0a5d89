package promise

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func (c *Checker) observeState(change Change, state *berthv1alpha1.RolloutState) error {
	s := c.ownerOf(state)
	if s == nil {
		return nil
	}
	if err := s.observeSteps(change, state); err != nil {
		return err
	}
	s.state = state
	if change.Gone {
		s.state = nil
	}
	if change.Gone && change.ByBerth && !s.latestTerms().namesPolicy {
		s.canary = nil
	}
	if !s.builtIn() {
		return nil // it reports in its own status
	}
	if change.Gone {
		s.report = report{}
		s.acknowledge(change, func(t terms) bool { return t.optedOut })
		return nil
	}

	status := &state.Status
	s.report = report{
		generation:     status.WorkloadGeneration,
		replicas:       int(status.Replicas),
		updateRevision: status.UpdateRevision,
		lastAvailable:  status.LastAvailableRevision,
		rolledBack:     status.RolledBackRevision != "",
		stalePods:      stalePodsIn(status.Configuration),
		progress:       meta.FindStatusCondition(status.Conditions, berthv1alpha1.ConditionProgressing),
	}
	s.expire(change)
	if s.report.says(berthv1alpha1.ReasonPaused) {
		s.acknowledge(change, func(t terms) bool { return t.paused })
	}
	if err := s.checkEverOptedIn(change); err != nil {
		return err
	}
	return c.checkUpdatedAvailable(s, change)
}

func (r report) says(reason string) bool { return r.progress != nil && r.progress.Reason == reason }

// acknowledge ends the terms before the first that explains a write of Berth's, which shows that it knew those.
func (s *set) acknowledge(change Change, explains func(terms) bool) {
	first := slices.IndexFunc(s.terms, func(t terms) bool { return t.until == 0 && explains(t) })
	for i := range max(first, 0) {
		if t := &s.terms[i]; change.ByBerth && t.until == 0 {
			t.until = change.Version
		}
	}
}

// checkUpdatedAvailable allows a state to count only pods that, since Berth looked, were available with the template
// of the generation that it names.
func (c *Checker) checkUpdatedAvailable(s *set, change Change) error {
	status := &s.state.Status
	reported := int(status.UpdatedAvailableReplicas)
	if s.report.says(berthv1alpha1.ReasonComplete) {
		reported = max(reported, int(status.DesiredReplicas))
	}
	described := slices.IndexFunc(s.terms, func(t terms) bool { return t.generation == status.WorkloadGeneration })
	if !change.ByBerth || reported == 0 || described < 0 {
		return nil
	}
	t := s.terms[described]
	counts := func(pod *corev1.Pod) bool { return available(t, change.At)(pod) && c.follows(pod, t.template) }
	found := count(s.pods, func(p *pod) bool { return p.wasStored(change.Seen, counts) })
	if found < reported {
		return Broken(Truthful, "%s reports %d pods, and %d were", s.state.Name, reported, found)
	}
	return nil
}

// workloadAtRest is setAtRest for the built-in kinds.
func (c *Checker) workloadAtRest(s *set, faulty func(image string) bool) error {
	pods := s.alivePods()
	if s.latestTerms().optedOut {
		return s.checkNothingIsLeft(pods, faulty)
	}
	if err := s.checkReportIsCurrent(pods); err != nil {
		return err
	}
	obstacles := c.obstaclesOf(s, pods, faulty)
	if err := s.checkStepsAtRest(pods, obstacles); err != nil {
		return err
	}
	if err := s.checkHoldAtRest(obstacles); err != nil {
		return err
	}
	gaps := c.gapsOf(s, pods, obstacles)
	if err := s.checkGaps(gaps, obstacles); err != nil {
		return err
	}
	if len(gaps) > 0 || obstacles.updatesHeld || obstacles.badTarget {
		return nil
	}
	return s.checkComplete(pods)
}

// checkNothingIsLeft is for a workload that has not opted in, or no longer does.
func (s *set) checkNothingIsLeft(pods []*corev1.Pod, faulty func(image string) bool) error {
	if s.state != nil {
		return Broken(Converges, "%s has not opted in, and has a RolloutState", s.GetName())
	}
	if s.latestTerms().held {
		return Broken(Converges, "%s has not opted in, and is held", s.GetName())
	}
	for _, pod := range pods {
		if drainedByBerth(pod) && !hasFault(&pod.Spec, faulty) {
			return Broken(Stranded, "%s has opted out, and %s is kept out of service", s.GetName(), pod.Name)
		}
	}
	return nil
}

// checkHoldAtRest allows a Deployment to stay held only for a template that fails, or at a user's wish.
func (s *set) checkHoldAtRest(o obstacles) error {
	t, progress := s.latestTerms(), s.report.progress
	if t.rolls && markedAsHeld(s) {
		return Broken(Converges, "%s is not paused, and is marked as held", s.GetName())
	}
	// Without steps, the deadline ends the wait for missing configuration by a rolling update. That would skip them.
	cannotRun := o.badTarget || (o.lacksConfiguration && t.namesPolicy)
	failed := cannotRun && progress.Status == metav1.ConditionFalse
	waitsForUser := (t.paused || o.stepsWait) && namesObstacle(progress)
	if t.held && !failed && !waitsForUser {
		return Broken(Converges, "%s stays held, and reports %+v", s.GetName(), *progress)
	}
	return nil
}

// checkComplete is for a workload whose pods are all as its spec wants them.
func (s *set) checkComplete(pods []*corev1.Pod) error {
	if !s.report.says(berthv1alpha1.ReasonComplete) {
		return Broken(Converges, "%s is where its spec wants it, and reports %+v", s.GetName(), *s.report.progress)
	}
	statefulSet, is := s.Object.(*appsv1.StatefulSet)
	if is && len(pods) > 0 && statefulSet.Status.CurrentRevision != s.report.updateRevision {
		return Broken(Truthful, "no pod of %s runs its current revision %q",
			s.GetName(), statefulSet.Status.CurrentRevision)
	}
	return nil
}
