package promise

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (c *Checker) setAtRest(s *set, faulty func(image string) bool) error {
	var pods []*corev1.Pod
	for _, p := range s.pods {
		if alive(p.latest()) {
			pods = append(pods, p.latest())
		}
	}
	progress := s.Status.Condition(v1alpha1.CloneSetConditionProgressing)
	if progress == nil || s.Status.ObservedGeneration != s.Generation || int(s.Status.Replicas) != len(pods) {
		return Broken(Converges, "%s has generation %d and %d pods, and reports %+v", s.Name, s.Generation, len(pods), s.Status)
	}
	shortfall := s.shortfall(pods)
	switch {
	case shortfall == "" && progress.Status == corev1.ConditionFalse && !c.obstructed(s, pods, faulty):
		return Broken(Converges, "%s is where its spec wants it, and reports %+v", s.Name, *progress)
	case shortfall == "":
		return nil
	case !c.obstructed(s, pods, faulty):
		return Broken(Converges, "nothing stops %s, yet %s; it reports %+v", s.Name, shortfall, *progress)
	case progress.Status != corev1.ConditionFalse && !strings.Contains(progress.Message, "waiting for") &&
		progress.Reason != v1alpha1.ReasonCloneSetPaused && progress.Reason != v1alpha1.ReasonWaitingForPodDeletion:
		return Broken(Converges, "%s names no obstacle, yet %s; it reports %+v", s.Name, shortfall, *progress)
	default:
		return nil
	}
}

// shortfall says how the pods differ from the spec, or "".
func (s *set) shortfall(pods []*corev1.Pod) string {
	t := s.terms[len(s.terms)-1]
	updated := 0
	for _, pod := range pods {
		_, unwanted := pod.Labels[v1alpha1.SpecifiedDeleteLabel]
		switch {
		case unwanted || slices.Contains(s.Spec.ScaleStrategy.PodsToDelete, pod.Name):
			return pod.Name + " is not deleted"
		case !inService(pod) || state(pod) != v1alpha1.LifecycleStateNormal:
			return pod.Name + " is not available"
		case revisionOf(pod) != s.Status.UpdateRevision:
		case !follows(pod, &s.Spec.Template):
			return pod.Name + " has the revision's label and not its template"
		default:
			updated++
		}
	}
	if len(pods) != t.replicas || updated < t.replicas-t.partition {
		return fmt.Sprintf("it has %d pods, %d updated, under %+v", len(pods), updated, t)
	}
	return ""
}

func follows(pod *corev1.Pod, template *corev1.PodTemplateSpec) bool {
	includes := func(all, some map[string]string) bool {
		for key, value := range some {
			if all[key] != value {
				return false
			}
		}
		return true
	}
	return includes(pod.Labels, template.Labels) && includes(pod.Annotations, template.Annotations) &&
		slices.EqualFunc(longRunning(&pod.Spec), longRunning(&template.Spec), func(a, b corev1.Container) bool {
			return a.Image == b.Image && equality.Semantic.DeepEqual(a.Resources, b.Resources)
		})
}

// obstructed reports whether anything could keep the set from its spec.
func (c *Checker) obstructed(s *set, pods []*corev1.Pod, faulty func(image string) bool) bool {
	hasFault := func(spec *corev1.PodSpec) bool {
		return slices.ContainsFunc(longRunning(spec), func(c corev1.Container) bool { return faulty(c.Image) })
	}
	if current := c.templates[s.Status.CurrentRevision]; s.Annotations[v1alpha1.PartitionRollbackAnnotation] == "true" && current != nil && hasFault(&current.Spec) {
		return true
	}
	strategy, scaleLimit := &s.Spec.UpdateStrategy, s.Spec.ScaleStrategy.MaxUnavailable
	return hasFault(&s.Spec.Template.Spec) || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return hasFault(&pod.Spec) }) ||
		s.Spec.DecodeError != "" || s.Status.RolledBackRevision != "" || strategy.Paused ||
		strategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType || strategy.Type == v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType ||
		(scaleLimit != nil && scaleLimit.String() == "0")
}
