package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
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
	if limits.maxSurge == 0 || len(s.Pods) <= limits.replicas || !slices.ContainsFunc(s.Pods, madeByOpenKruise) {
		return nil
	}
	inPlace := s.Set.Spec.UpdateStrategy.Type == v1alpha1.InPlaceIfPossibleCloneSetUpdateStrategyType
	if s.Update == nil || s.Set.DeletionTimestamp != nil || !inPlace {
		return nil
	}

	var candidates []*corev1.Pod
	var marked, unmarked, old, updating int
	oldRevisions := map[*revision.Revision]bool{}
	for _, pod := range s.Pods {
		if !stays(s.Set, pod) {
			continue
		}
		if pod.Annotations[v1alpha1.SurgeAnnotation] != "" {
			marked++
			continue
		}
		unmarked++
		r := s.History.Named(pod.Labels[appsv1.ControllerRevisionHashLabelKey])
		switch updatedInPlace := pod.Annotations[v1alpha1.InPlaceUpdateStateAnnotation] != ""; {
		case r != s.Update:
			old++
			oldRevisions[r] = true
		case !updatedInPlace && madeByOpenKruise(pod):
			candidates = append(candidates, pod)
		case updatedInPlace && !podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue):
			updating++
		}
	}
	if old <= limits.partition && updating == 0 {
		return nil
	}
	// The surge of a rollout that recreates consists of replacements, which stay.
	for r := range oldRevisions {
		if r == nil || r.Template == nil {
			return nil
		}
		if _, err := inplace.DefaultChange(r.Template, s.Update.Template); err != nil {
			return nil
		}
	}
	slices.SortFunc(candidates, youngerPodFirst)
	return candidates[:max(min(len(candidates), unmarked-limits.replicas, limits.maxSurge-marked), 0)]
}

// madeByOpenKruise goes by two marks that Berth never leaves: one of OpenKruise's manager, and one of its daemon.
func madeByOpenKruise(pod *corev1.Pod) bool {
	return pod.GenerateName != "" || pod.Annotations["apps.kruise.io/runtime-containers-meta"] != ""
}
