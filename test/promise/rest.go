package promise

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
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
	progress := s.Status.Condition(v1alpha1.CloneSetConditionProgressing)
	if progress == nil || s.Status.ObservedGeneration != s.Generation || int(s.Status.Replicas) != len(pods) {
		return Broken(Converges, "%s has generation %d and %d pods, and reports %+v",
			s.Name, s.Generation, len(pods), s.Status)
	}
	runsCurrent := func(pod *corev1.Pod) bool { return revisionOf(pod) == s.Status.CurrentRevision }
	if len(pods) > 0 && !slices.ContainsFunc(pods, runsCurrent) {
		return Broken(Truthful, "no pod of %s runs its current revision %q", s.Name, s.Status.CurrentRevision)
	}
	obstacles := c.obstaclesOf(s, pods, faulty)
	gaps := c.gapsOf(s, pods, obstacles)
	for _, g := range gaps {
		if !g.explained {
			return Broken(g.rule, "nothing in %s explains that %s; it reports %+v", s.Name, g.detail, *progress)
		}
	}
	if len(gaps) > 0 && !namesObstacle(progress) {
		return Broken(Converges, "%s names no obstacle, yet %s; it reports %+v", s.Name, gaps[0].detail, *progress)
	}
	mayFail := len(gaps) > 0 || obstacles.badTarget || obstacles.unreadable
	if progress.Status == corev1.ConditionFalse && !mayFail {
		return Broken(Converges, "%s is where its spec wants it, and reports %+v", s.Name, *progress)
	}
	return nil
}

// namesObstacle reports whether a Progressing condition tells the user that something holds the set back.
func namesObstacle(progress *v1alpha1.CloneSetCondition) bool {
	waitsForUser := progress.Reason == v1alpha1.ReasonCloneSetPaused ||
		progress.Reason == v1alpha1.ReasonWaitingForPodDeletion
	return waitsForUser || progress.Status == corev1.ConditionFalse || strings.Contains(progress.Message, "waiting for")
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
	// cannotResize has the pods that their nodes refuse to resize, if the status names one of them.
	cannotResize map[types.UID]bool
	// resizesSpendBudget says that without those pods fewer are in service than maxUnavailable allows.
	resizesSpendBudget bool
}

func hasFault(spec *corev1.PodSpec, faulty func(image string) bool) bool {
	return slices.ContainsFunc(longRunning(spec), func(c corev1.Container) bool { return faulty(c.Image) })
}

func (c *Checker) obstaclesOf(s *set, pods []*corev1.Pod, faulty func(image string) bool) obstacles {
	bad := func(template *corev1.PodTemplateSpec) bool {
		if template == nil {
			return false
		}
		spec, err := c.cluster.NewPod(template)
		return err != nil || hasFault(spec, faulty)
	}

	t := s.latestTerms()
	o := obstacles{stuck: c.stuckPods(s, pods, faulty), unreadable: s.Spec.DecodeError != ""}
	badRollback := bad(c.templates[s.Status.CurrentRevision]) || bad(c.templates[s.Status.LastAvailableRevision])
	o.badTarget = bad(&s.Spec.Template) || s.Status.RolledBackRevision != "" || (t.partitionRollback && badRollback)
	if current := c.templates[s.Status.CurrentRevision]; current != nil && t.partition > 0 {
		_, err := c.cluster.NewPod(current)
		o.oldSideDenied = apierrors.IsForbidden(err)
	}
	blocked := s.Status.Condition(v1alpha1.CloneSetConditionFailedUpdate)
	inPlaceOnly := s.Spec.UpdateStrategy.Type == v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType
	o.updatesHeld = t.paused || t.onDelete || (inPlaceOnly && blocked != nil)
	o.cannotResize = reportedResizes(s, pods)
	o.resizesSpendBudget = len(o.cannotResize) > 0 && count(pods, inService) < t.replicas-t.unavailable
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
	message := s.Status.Condition(v1alpha1.CloneSetConditionProgressing).Message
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
func (o obstacles) exhaustBudget(s *set) bool {
	scaleLimit := s.Spec.ScaleStrategy.MaxUnavailable
	scalingStopped := scaleLimit != nil && scaleLimit.String() == "0"
	noPodToCreate := o.unreadable || o.badTarget || o.oldSideDenied
	podsHeldBack := len(o.stuck) > 0 || o.resizesSpendBudget
	return scalingStopped || noPodToCreate || podsHeldBack
}

// gap is one way in which the pods differ from the spec.
type gap struct {
	rule, detail string
	explained    bool
}

func (c *Checker) gapsOf(s *set, pods []*corev1.Pod, o obstacles) (gaps []gap) {
	t := s.latestTerms()
	noBudget := o.exhaustBudget(s)

	updated := 0
	for _, pod := range pods {
		_, unwanted := pod.Labels[v1alpha1.SpecifiedDeleteLabel]
		if unwanted || slices.Contains(t.podsToDelete, pod.Name) {
			noSurge := t.paused && t.unavailable == 0
			gaps = append(gaps, gap{Converges, pod.Name + " is not deleted", noBudget || noSurge})
		}
		if g := c.serviceGapOf(s, pod, o); g != nil {
			gaps = append(gaps, *g)
		}
		if revisionOf(pod) == s.Status.UpdateRevision {
			updated++
		}
	}

	detail := fmt.Sprintf("it has %d pods, %d updated, under %v", len(pods), updated, t)
	if len(pods) != t.replicas {
		gaps = append(gaps, gap{Converges, detail, noBudget})
	}
	if updated < t.replicas-t.partition {
		gaps = append(gaps, gap{Converges, detail, noBudget || o.updatesHeld})
	}
	return gaps
}

// serviceGapOf returns how a pod falls short of being available and true to its revision, or nil.
func (c *Checker) serviceGapOf(s *set, pod *corev1.Pod, o obstacles) *gap {
	noBudget := o.exhaustBudget(s)
	switch {
	case !inService(pod) && drainedByBerth(pod):
		return &gap{Stranded, pod.Name + " is kept out of service", o.stuck[pod.UID] || o.unreadable}
	// The pod serves in mid-update, and promise 1 allows neither to replace nor to restart it.
	case routed(pod) && !gateOpen(pod):
		mustStay := o.updatesHeld && o.cannotResize[pod.UID]
		return &gap{Converges, pod.Name + " does not finish its update", noBudget || mustStay}
	case !inService(pod):
		return &gap{Converges, pod.Name + " is not in service", o.stuck[pod.UID] || o.unreadable}
	case state(pod) != v1alpha1.LifecycleStateNormal:
		waitsForBudget := state(pod) == v1alpha1.LifecycleStatePreparingUpdate && noBudget
		return &gap{Converges, pod.Name + " is not available", o.stuck[pod.UID] || waitsForBudget}
	case revisionOf(pod) == s.Status.UpdateRevision && !o.unreadable && !c.follows(pod, &s.Spec.Template):
		return &gap{SameAsNew, pod.Name + " has the revision's label and not its template", false}
	default:
		return nil
	}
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
