package promise

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func (s *set) alivePods() (pods []*corev1.Pod) {
	for _, p := range s.pods {
		if alive(p.latest()) {
			pods = append(pods, p.latest())
		}
	}
	return pods
}

func (c *Checker) setAtRest(s *set, faulty func(image string) bool) error {
	pods := s.alivePods()
	if err := s.checkReportIsCurrent(pods); err != nil {
		return err
	}
	current := s.cloneSet.Status.CurrentRevision
	runsCurrent := func(pod *corev1.Pod) bool { return revisionOf(pod) == current }
	if len(pods) > 0 && !slices.ContainsFunc(pods, runsCurrent) {
		return Broken(Truthful, "no pod of %s runs its current revision %q", s.GetName(), current)
	}
	obstacles := c.obstaclesOf(s, pods, faulty)
	return cmp.Or(s.checkStepsAtRest(pods, obstacles), s.checkGaps(c.gapsOf(s, pods, obstacles), obstacles))
}

func (s *set) checkReportIsCurrent(pods []*corev1.Pod) error {
	// Berth's cache lacks the pods from before an opt-in.
	unseen := func(pod *corev1.Pod) bool { return s.builtIn() && !labelledInPlace(pod) }
	counted := s.report.replicas == len(pods) || slices.ContainsFunc(pods, unseen)
	if s.report.progress == nil || s.report.generation != s.GetGeneration() || !counted {
		return Broken(Converges, "%s has generation %d and %d pods, and reports %+v",
			s.GetName(), s.GetGeneration(), len(pods), s.report)
	}
	return nil
}

// checkGaps demands an obstacle for each gap, and a report that names one then and only then.
func (s *set) checkGaps(gaps []gap, o obstacles) error {
	name, progress := s.GetName(), s.report.progress
	for _, g := range gaps {
		if !g.explained {
			return Broken(g.rule, "nothing in %s explains that %s; it reports %+v", name, g.detail, *progress)
		}
	}
	if len(gaps) > 0 && !namesObstacle(progress) {
		return Broken(Converges, "%s names no obstacle, yet %s; it reports %+v", name, gaps[0].detail, *progress)
	}
	mayFail := len(gaps) > 0 || o.badTarget || o.unreadable || o.stepsWait || s.latestTerms().invalid
	if progress.Status == metav1.ConditionFalse && !mayFail {
		return Broken(Converges, "%s is where its spec wants it, and reports %+v", name, *progress)
	}
	return nil
}

// namesObstacle reports whether a Progressing condition tells the user that something holds the set back.
func namesObstacle(progress *metav1.Condition) bool {
	waitsForUser := progress.Reason == v1alpha1.ReasonCloneSetPaused ||
		progress.Reason == v1alpha1.ReasonWaitingForPodDeletion || progress.Reason == berthv1alpha1.ReasonPaused
	return waitsForUser || progress.Status == metav1.ConditionFalse || strings.Contains(progress.Message, "waiting for")
}

// obstacles are what can keep a set from its spec. Each explains only some gaps.
type obstacles struct {
	// stuck are the pods that cannot get ready, or that a hook never lets go.
	stuck map[types.UID]bool
	// badTarget says that the revision which pods should get is faulty, refused or abandoned.
	badTarget  bool
	unreadable bool
	// oldSideDenied says that a policy refuses the pods that the partition calls for.
	oldSideDenied bool
	// updatesHeld says that the strategy keeps some or all updates from starting.
	updatesHeld bool
	// noNewPod says that a built-in kind would replace a pod from a template that is refused or rolled back.
	noNewPod bool
	// stepsWait says that canary steps wait for a user, or have stopped.
	stepsWait bool
	// noWayBack says that a reverted Deployment has no budget, and that its status says so.
	noWayBack bool
	// cannotResize has the pods that their nodes refuse to resize, if the status names one of them.
	cannotResize map[types.UID]bool
	// resizesSpendBudget says that without those pods fewer are in service than maxUnavailable allows.
	resizesSpendBudget bool
	// misconfigured names the pods that their configuration keeps out of service.
	misconfigured map[string]bool
	// lacksConfiguration says that no pod of the template can start, since an object that it follows is gone.
	lacksConfiguration bool
	// scalingStopped says that the strategy lets no pod be created.
	scalingStopped bool
}

func hasFault(spec *corev1.PodSpec, faulty func(image string) bool) bool {
	return slices.ContainsFunc(longRunning(spec), func(c corev1.Container) bool { return faulty(c.Image) })
}

// isBad reports whether a template, which may be nil, is refused or gives a faulty pod.
func (c *Checker) isBad(template *corev1.PodTemplateSpec, faulty func(image string) bool) bool {
	if template == nil {
		return false
	}
	spec, err := c.cluster.NewPod(template)
	return err != nil || hasFault(spec, faulty)
}

func (c *Checker) obstaclesOf(s *set, pods []*corev1.Pod, faulty func(image string) bool) obstacles {
	t := s.latestTerms()
	o := obstacles{
		stuck:        c.stuckPods(s, pods, faulty),
		badTarget:    c.isBad(t.template, faulty) || s.report.rolledBack,
		updatesHeld:  t.paused || t.onDelete || t.invalid,
		cannotResize: reportedResizes(s, pods),
	}
	o.resizesSpendBudget = len(o.cannotResize) > 0 && count(pods, inService) < t.replicas-t.unavailable
	o = s.withSteps(o, pods)
	if s.builtIn() {
		return c.forBuiltInKind(c.withConfiguration(o, s, pods), s, pods)
	}

	spec, status := &s.cloneSet.Spec, &s.cloneSet.Status
	current, lastAvailable := c.templates[status.CurrentRevision], c.templates[status.LastAvailableRevision]
	badRollback := c.isBad(current, faulty) || c.isBad(lastAvailable, faulty)
	o.badTarget = o.badTarget || (t.partitionRollback && badRollback)
	o.unreadable = spec.DecodeError != ""
	if current != nil && t.partition > 0 {
		_, err := c.cluster.NewPod(current)
		o.oldSideDenied = apierrors.IsForbidden(err)
	}
	blocked := status.Condition(v1alpha1.CloneSetConditionFailedUpdate)
	inPlaceOnly := spec.UpdateStrategy.Type == v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType
	o.updatesHeld = o.updatesHeld || (inPlaceOnly && blocked != nil)
	scaleLimit := spec.ScaleStrategy.MaxUnavailable
	staysUnavailable := o.updatesHeld && len(o.cannotResize) > 0
	o.scalingStopped = scaleLimit != nil && (scaleLimit.String() == "0" || staysUnavailable)
	return c.withConfiguration(o, s, pods)
}

func (c *Checker) forBuiltInKind(o obstacles, s *set, pods []*corev1.Pod) obstacles {
	t := s.latestTerms()
	// After a revert, only Berth can bring a Deployment's pods back, and that takes a budget.
	inItsReplicaSet := func(pod *corev1.Pod) bool { return c.replicaSetHas(pod, t.template) }
	o.noWayBack = t.unavailable == 0 && count(pods, inItsReplicaSet) == len(pods) &&
		s.report.says(berthv1alpha1.ReasonInvalidBudget)
	_, refusal := c.cluster.NewPod(t.template)
	o.noNewPod = refusal != nil || s.report.rolledBack
	// A sound template repairs the broken pods, unless the first of them cannot be given its resources
	// or sound configuration.
	repairable := !o.resizesSpendBudget && len(o.misconfigured) == 0
	if !o.badTarget && !o.updatesHeld && repairable && !s.stepLeavesNoMove(pods) {
		o.stuck = nil
	}
	return o
}

func (c *Checker) stuckPods(s *set, pods []*corev1.Pod, faulty func(image string) bool) map[types.UID]bool {
	stuck := map[types.UID]bool{}
	for _, pod := range pods {
		if hasFault(&pod.Spec, faulty) {
			stuck[pod.UID] = true
		}
	}
	for _, p := range s.pods {
		// A terminating pod counts too, since its replacement may wait for its name.
		if p.stored != nil && c.cluster.Unanswered(p.stored) {
			stuck[p.stored.UID] = true
		}
	}
	return stuck
}

// reportedResizes returns the pods with a pending resize, provided that the status names one with its node's reason.
func reportedResizes(s *set, pods []*corev1.Pod) map[types.UID]bool {
	message := s.report.progress.Message
	refused, named := map[types.UID]bool{}, false
	for _, pod := range pods {
		if pending := condition(pod, corev1.PodResizePending); pending.Status == corev1.ConditionTrue {
			refused[pod.UID] = true
			named = named || (strings.Contains(message, pod.Name) && strings.Contains(message, pending.Message))
		}
	}
	if !named {
		return nil
	}
	return refused
}

// exhaustBudget reports whether the obstacles hold back pods, without which there may be no budget for anything else.
func (o obstacles) exhaustBudget() bool {
	noPodToCreate := o.unreadable || o.badTarget || o.oldSideDenied
	podsHeldBack := len(o.stuck)+len(o.misconfigured) > 0 || o.resizesSpendBudget
	return o.scalingStopped || noPodToCreate || podsHeldBack
}

// gap is one way in which the pods differ from the spec.
type gap struct {
	rule, detail string
	explained    bool
}

func (c *Checker) gapsOf(s *set, pods []*corev1.Pod, o obstacles) (gaps []gap) {
	t := s.latestTerms()
	noBudget := o.exhaustBudget()
	// A pod that can be neither resized nor replaced keeps its share, and promise 1 may then allow no deletion.
	noneToSpare := o.updatesHeld && len(o.cannotResize) > 0 && count(pods, inService) <= t.replicas-t.unavailable

	updated := 0
	for _, pod := range pods {
		gaps = append(gaps, membershipGapsOf(pod, len(pods), t, noBudget || noneToSpare)...)
		if g := c.serviceGapOf(s, pod, o); g != nil {
			gaps = append(gaps, *g)
		}
		if c.isUpdated(s, pod) {
			updated++
		}
	}

	gaps = append(gaps, c.restartGapsOf(s, pods, o)...)

	detail := fmt.Sprintf("it has %d pods, %d updated, under %v", len(pods), updated, t)
	if len(pods) != t.replicas {
		// A paused Deployment neither makes its first ReplicaSet nor ends a rolling update.
		explained := noBudget || (s.builtIn() && o.updatesHeld) || (len(pods) > t.replicas && noneToSpare)
		gaps = append(gaps, gap{Converges, detail, explained})
	}
	if updated < t.replicas-t.partition {
		gaps = append(gaps, gap{Converges, detail, noBudget || o.updatesHeld || o.noWayBack})
	}
	if s.rollbackIsRefused(updated) {
		gaps = append(gaps, gap{Converges, detail, o.updatesHeld})
	}
	return gaps
}

// rollbackIsRefused reports whether a raised partition is to take pods back, and the status says that it cannot.
func (s *set) rollbackIsRefused(updated int) bool {
	t := s.latestTerms()
	if !t.partitionRollback || t.partition == 0 || updated <= t.replicas-t.partition {
		return false
	}
	inRollout := s.cloneSet.Status.LastAvailableRevision != s.report.updateRevision
	return inRollout && s.report.says(v1alpha1.ReasonInPlaceUpdateNotPossible)
}

// membershipGapsOf returns none unless the pod should have gone, or have become an ordinary one.
func membershipGapsOf(pod *corev1.Pod, pods int, t terms, noBudget bool) (gaps []gap) {
	_, unwanted := pod.Labels[v1alpha1.SpecifiedDeleteLabel]
	if unwanted || slices.Contains(t.podsToDelete, pod.Name) {
		noSurge := t.paused && t.unavailable == 0
		gaps = append(gaps, gap{Converges, pod.Name + " is not deleted", noBudget || noSurge})
	}
	if pod.Annotations[v1alpha1.SurgeAnnotation] != "" && pods <= t.replicas {
		gaps = append(gaps, gap{Converges, pod.Name + " still stands in for a missing pod", noBudget})
	}
	return gaps
}

// isUpdated goes by the pod's label or, for a Deployment's, by its ReplicaSet and its content.
func (c *Checker) isUpdated(s *set, pod *corev1.Pod) bool {
	if controllerKind(pod) != replicaSetKind {
		return revisionOf(pod) == s.report.updateRevision
	}
	template := s.latestTerms().template
	return c.replicaSetHas(pod, template) && c.follows(pod, template)
}

// serviceGapOf returns how a pod falls short of being available and true to its revision, or nil.
func (c *Checker) serviceGapOf(s *set, pod *corev1.Pod, o obstacles) *gap {
	noBudget := o.exhaustBudget()
	stuck := o.stuck[pod.UID] || o.misconfigured[pod.Name]
	switch {
	case !inService(pod) && drainedByBerth(pod):
		// InPlaceOnly says why not: the pod's way back is a resize that would restart it in service, if ever made.
		onlyInPlace := o.updatesHeld || o.noNewPod
		noWayBack := onlyInPlace && o.cannotResize[pod.UID] && isAbandoned(pod) && restartsToResize(pod)
		return &gap{Stranded, pod.Name + " is kept out of service", stuck || o.unreadable || noWayBack}
	// The pod serves in mid-update, and promise 1 allows neither to replace nor to restart it.
	case routed(pod) && !gateOpen(pod):
		mustStay := o.updatesHeld && o.cannotResize[pod.UID]
		return &gap{Converges, pod.Name + " does not finish its update", noBudget || mustStay}
	case !inService(pod):
		return &gap{Converges, pod.Name + " is not in service", stuck || o.unreadable}
	case !normal(pod):
		waitsForBudget := state(pod) == v1alpha1.LifecycleStatePreparingUpdate && noBudget
		return &gap{Converges, pod.Name + " is not available", stuck || waitsForBudget}
	case c.isUpdated(s, pod) && !o.unreadable && !c.follows(pod, s.latestTerms().template):
		return &gap{SameAsNew, pod.Name + " has the revision's label and not its template", false}
	// A Deployment's pod may have all of the template, and still more from an update that was reverted.
	case o.lacksConfiguration && s.hasUpdatedToAnother(pod):
		return &gap{Converges, pod.Name + " has yet to be updated", true}
	default:
		return nil
	}
}

func (s *set) hasUpdatedToAnother(pod *corev1.Pod) bool {
	revision := pod.Labels[berthv1alpha1.RevisionLabel]
	return revision != "" && revision != s.report.updateRevision
}

func isAbandoned(pod *corev1.Pod) bool {
	return strings.Contains(pod.Annotations[v1alpha1.InPlaceUpdateStateAnnotation], `"abandoned":true`)
}

func restartsToResize(pod *corev1.Pod) bool {
	restarts := func(p corev1.ContainerResizePolicy) bool { return p.RestartPolicy == corev1.RestartContainer }
	return slices.ContainsFunc(longRunning(&pod.Spec), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.ResizePolicy, restarts)
	})
}

func drainedByBerth(pod *corev1.Pod) bool {
	return condition(pod, v1alpha1.InPlaceUpdateReady).Status == corev1.ConditionFalse ||
		condition(pod, v1alpha1.KruisePodReady).Status == corev1.ConditionFalse
}

// orphansAtRest checks the pods that left their sets: those must not stay drained either.
func (c *Checker) orphansAtRest(faulty func(image string) bool) error {
	for _, p := range inOrder(c.pods) {
		pod := p.stored
		if pod == nil || !alive(pod) || metav1.GetControllerOfNoCopy(pod) != nil {
			continue
		}
		if drainedByBerth(pod) && !hasFault(&pod.Spec, faulty) {
			return Broken(Stranded, "%s has left its set and is kept out of service", pod.Name)
		}
	}
	return nil
}

func (c *Checker) follows(pod *corev1.Pod, template *corev1.PodTemplateSpec) bool {
	includes := func(all, some map[string]string) bool {
		for key, value := range some {
			if all[key] != value {
				return false
			}
		}
		return true
	}
	spec, err := c.cluster.NewPod(template)
	sameSpec := err != nil || differenceFrom(spec, pod) == ""
	return sameSpec && includes(pod.Labels, template.Labels) && includes(pod.Annotations, template.Annotations)
}
