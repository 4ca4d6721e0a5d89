package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// IgnoredSizeAnnotation is, on a claim, the size that its template had when Berth took over from OpenKruise,
// which never grows a claim. The claim grows only once the template asks for another.
const IgnoredSizeAnnotation = "berth.dev/ignored-size"

// IgnoredGrowth returns the claims that need IgnoredSizeAnnotation. Call it before the update
// revision is stored: until then, no revision of an OpenKruise set remembers its claim templates.
func (s *Snapshot) IgnoredGrowth() (ignored []Growth) {
	storedByBerth := func(r *revision.Revision) bool { return r.Annotations[ClaimTemplatesAnnotation] != "" }
	if len(s.Claims) == 0 || len(s.History) == 0 || slices.ContainsFunc(s.History, storedByBerth) {
		return nil
	}
	for _, claim := range s.Claims {
		if growth, due := growthOf(s.Set, claim); due {
			ignored = append(ignored, growth)
		}
	}
	return ignored
}

// UnmarkedSurgePods returns the pods that OpenKruise created for the surge of an in-place rollout
// that is still under way. Without SurgeAnnotation they would push an original pod out.
func (s *Snapshot) UnmarkedSurgePods() []*corev1.Pod {
	limits := resolveLimits(&s.Set.Spec)
	if limits.MaxSurge == 0 || len(s.Pods) <= limits.Replicas || !slices.ContainsFunc(s.Pods, madeByOpenKruise) {
		return nil
	}
	inPlace := s.Set.Spec.UpdateStrategy.Type == v1alpha1.InPlaceIfPossibleCloneSetUpdateStrategyType
	if s.Update == nil || s.Set.DeletionTimestamp != nil || !inPlace {
		return nil
	}

	pods := s.surveyTakeover()
	underWay := pods.old > limits.partition || pods.updating > 0
	// The surge of a rollout that recreates consists of replacements, which stay.
	if !underWay || slices.ContainsFunc(pods.oldRevisions.UnsortedList(), s.needsNewPods) {
		return nil
	}
	slices.SortFunc(pods.candidates, rollout.YoungerFirst)
	count := min(len(pods.candidates), pods.unmarked-limits.Replicas, limits.MaxSurge-pods.marked)
	return pods.candidates[:max(count, 0)]
}

// takeoverPods sorts the pods that stay.
type takeoverPods struct {
	// marked have SurgeAnnotation, and unmarked are the rest.
	marked, unmarked int
	// Among the unmarked, candidates were created by OpenKruise from the update revision.
	candidates    []*corev1.Pod
	old, updating int
	oldRevisions  sets.Set[*revision.Revision]
}

func (s *Snapshot) surveyTakeover() takeoverPods {
	pods := takeoverPods{oldRevisions: sets.New[*revision.Revision]()}
	for _, pod := range s.Pods {
		if !stays(s.Set, pod) {
			continue
		}
		if isSurgePod(pod) {
			pods.marked++
			continue
		}
		pods.unmarked++
		r := s.History.Named(pod.Labels[appsv1.ControllerRevisionHashLabelKey])
		switch updatedInPlace := pod.Annotations[v1alpha1.InPlaceUpdateStateAnnotation] != ""; {
		case r != s.Update:
			pods.old++
			pods.oldRevisions.Insert(r)
		case !updatedInPlace && madeByOpenKruise(pod):
			pods.candidates = append(pods.candidates, pod)
		case updatedInPlace && !podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue):
			pods.updating++
		}
	}
	return pods
}

// needsNewPods reports whether an old revision's pods cannot be updated in place.
func (s *Snapshot) needsNewPods(old *revision.Revision) bool {
	if old == nil || old.Template == nil {
		return true
	}
	_, err := inplace.DefaultChange(old.Template, s.Update.Template)
	return err != nil
}

// madeByOpenKruise goes by two marks that Berth never leaves: one of OpenKruise's manager, and one of its daemon.
func madeByOpenKruise(pod *corev1.Pod) bool {
	return pod.GenerateName != "" || pod.Annotations["apps.kruise.io/runtime-containers-meta"] != ""
}
