package promise

import (
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func markedAsHeld(object metav1.Object) bool {
	return object.GetAnnotations()[berthv1alpha1.HeldAnnotation] == "true"
}

func deploymentTerms(object *appsv1.Deployment) terms {
	spec := &object.Spec
	t := workloadTerms(&object.ObjectMeta, &spec.Template, *spec.Replicas, spec.MinReadySeconds)
	t.held = spec.Paused && markedAsHeld(object)
	t.rolls = !spec.Paused
	t.paused = t.paused || (spec.Paused && !t.held)

	if seconds, err := strconv.Atoi(object.Annotations[berthv1alpha1.ProgressDeadlineAnnotation]); err == nil {
		t.deadline = time.Duration(seconds) * time.Second
	}

	rolling := spec.Strategy.RollingUpdate
	t.recreates = rolling == nil
	if _, overridden := object.Annotations[berthv1alpha1.MaxUnavailableAnnotation]; overridden || rolling == nil {
		return t
	}
	t.unavailable = t.amount(rolling.MaxUnavailable, math.Floor)
	// A Deployment that could otherwise not roll at all takes one pod at a time.
	if t.amount(rolling.MaxSurge, math.Ceil) == 0 {
		t.unavailable = max(t.unavailable, 1)
	}
	return t
}

func (c *Checker) observeDeployment(change Change, object *appsv1.Deployment) error {
	s := c.sets[object.UID]
	if s == nil || !change.ByBerth {
		return c.observeWorkload(change, object.Spec.Selector, deploymentTerms(object))
	}
	s.expire(change)
	err := c.checkDeploymentWrite(s, change, s.Object.(*appsv1.Deployment), object)
	c.follow(change, object.Spec.Selector, deploymentTerms(object))
	return err
}

// checkDeploymentWrite judges a write of Berth's, which may do no more than end its own hold.
func (c *Checker) checkDeploymentWrite(s *set, change Change, before, after *appsv1.Deployment) error {
	if !markedAsHeld(before) && !s.allows(change.Version, optedIn) {
		return s.checkOptedIn(change)
	}
	rest := after.Spec
	rest.Paused = before.Spec.Paused
	if !equality.Semantic.DeepEqual(&rest, &before.Spec) {
		return Broken(LeftAlone, "Berth changed the spec of %s", after.Name)
	}
	if !before.Spec.Paused || after.Spec.Paused {
		return nil
	}
	if !markedAsHeld(before) {
		return Broken(Paused, "Berth resumed %s, which a user had paused", after.Name)
	}
	return c.checkRelease(s, change)
}

// checkRelease judges the end of a hold. If a rolling update follows, that must not be the first to try the images.
func (c *Checker) checkRelease(s *set, change Change) (err error) {
	t := s.latestTerms()
	if t.optedOut || t.replicas == 0 {
		return nil
	}
	for _, p := range s.pods {
		pod := p.latest()
		if !inService(pod) || c.replicaSetHas(pod, t.template) || c.isScaledAway(pod) {
			continue
		}
		if t.paused {
			return Broken(Paused, "%s is left to a rolling update while it is paused", s.GetName())
		}
		// Berth's cache lacks the pods from before an opt-in, so it does not know their nodes.
		if !labelledInPlace(pod) {
			continue
		}
		// The deadline ends the wait for a slow pull, though not that for an image which does not exist.
		if t.deadline > 0 && s.heldFor(change.At) >= t.deadline && !c.lacksAnImage(pod, t.template, change.PullsSeen) {
			continue
		}
		// New pods may go to any node, so one that has answered is enough.
		err = c.checkNodeHasImages(write{Change: change, pod: p, before: pod}, t.template)
		if err == nil {
			break
		}
	}
	return err
}

func (c *Checker) observeReplicaSet(change Change, object *appsv1.ReplicaSet) error {
	isNew := c.replicaSets[object.UID] == nil
	keep(c.replicaSets, object.UID, object, change.Gone)
	if !change.ByBerth {
		return nil
	}
	s := c.ownerOf(object)
	if s == nil {
		// The Deployment may be gone without Berth knowing.
		if metav1.GetControllerOfNoCopy(object) != nil && berthv1alpha1.OptsIn(&object.Spec.Template) {
			return nil
		}
		return Broken(OptIn, "Berth wrote %s, which belongs to no Deployment that has opted in", object.Name)
	}

	s.expire(change)
	hasPods := slices.ContainsFunc(s.alivePods(), func(pod *corev1.Pod) bool {
		return metav1.IsControlledBy(pod, object)
	})
	switch {
	case isNew && *object.Spec.Replicas > 0:
		return Broken(MaxSurge, "Berth made the ReplicaSet %s, which is not empty", object.Name)
	case change.Gone && (hasPods || *object.Spec.Replicas > 0):
		return Broken(MaxUnavailable, "Berth deleted the ReplicaSet %s, which was not empty", object.Name)
	default:
		return s.checkOptedIn(change)
	}
}

// replicaSetOf returns nil if no ReplicaSet controls the pod.
func (c *Checker) replicaSetOf(pod *corev1.Pod) *appsv1.ReplicaSet {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return c.replicaSets[ref.UID]
	}
	return nil
}

// templateOf returns a ReplicaSet's template as its Deployment would have it.
func templateOf(replicaSet *appsv1.ReplicaSet) *corev1.PodTemplateSpec {
	template := replicaSet.Spec.Template.DeepCopy()
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return template
}

// replicaSetHas reports whether the pod's ReplicaSet has the template, so that no rolling update replaces the pod.
func (c *Checker) replicaSetHas(pod *corev1.Pod, template *corev1.PodTemplateSpec) bool {
	replicaSet := c.replicaSetOf(pod)
	return replicaSet != nil && equality.Semantic.DeepEqual(templateOf(replicaSet), template)
}

// isScaledAway reports whether the pod's ReplicaSet is to have no pods, so that the pod has been given up already.
func (c *Checker) isScaledAway(pod *corev1.Pod) bool {
	replicaSet := c.replicaSetOf(pod)
	return replicaSet != nil && *replicaSet.Spec.Replicas == 0
}

// heldFor returns how long a Deployment has been held with its present template.
func (s *set) heldFor(now time.Time) time.Duration {
	since := now
	for _, t := range slices.Backward(s.terms) {
		if !t.held || !equality.Semantic.DeepEqual(t.template, s.latestTerms().template) {
			break
		}
		since = t.storedAt
	}
	return now.Sub(since)
}

// lacksAnImage reports whether the pod's node had found, by a version, that one of the images does not exist.
func (c *Checker) lacksAnImage(pod *corev1.Pod, template *corev1.PodTemplateSpec, seen int64) bool {
	return slices.ContainsFunc(longRunning(&template.Spec), func(container corev1.Container) bool {
		found := c.puller(pod.Spec.NodeName).missing[nameOf(container.Image)]
		return found > 0 && found <= seen
	})
}
