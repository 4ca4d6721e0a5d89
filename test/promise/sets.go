package promise

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// set is a CloneSet and all that it has asked for.
type set struct {
	*v1alpha1.CloneSet
	terms []terms
	pods  []*pod
	// revisions has the number of each of its revisions, by name.
	revisions map[string]int64
	// updateRevision is the one that had the highest number when Berth last stored one.
	updateRevision string
}

// terms are the numbers of one version of a spec.
type terms struct {
	generation int64
	// from is the version that stored them, and until the one by which Berth knew later terms; 0 before.
	from, until int64

	replicas, unavailable, surge, partition int
	minReady, grace                         time.Duration
	exempt                                  []string
	replacesHeld                            bool

	paused, onDelete, pullFirst     bool
	autoRollback, partitionRollback bool
	podsToDelete                    []string
	hooks                           v1alpha1.Lifecycle
}

func (t terms) String() string {
	return fmt.Sprintf("generation %d (replicas %d, maxUnavailable %d, maxSurge %d, partition %d, minReady %v)",
		t.generation, t.replicas, t.unavailable, t.surge, t.partition, t.minReady)
}

func termsOf(object *v1alpha1.CloneSet) terms {
	strategy := &object.Spec.UpdateStrategy
	t := terms{
		generation:        object.Generation,
		replicas:          int(*object.Spec.Replicas),
		minReady:          time.Duration(object.Spec.MinReadySeconds) * time.Second,
		exempt:            strings.Split(object.Annotations[v1alpha1.NoDrainContainersAnnotation], ","),
		replacesHeld:      object.Labels[v1alpha1.ExcludePreparingDeleteLabel] == "true",
		paused:            strategy.Paused,
		onDelete:          strategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType,
		pullFirst:         object.Annotations[v1alpha1.PullFirstAnnotation] != "false",
		autoRollback:      object.Annotations[v1alpha1.AutoRollbackAnnotation] == "true",
		partitionRollback: object.Annotations[v1alpha1.PartitionRollbackAnnotation] == "true",
		podsToDelete:      object.Spec.ScaleStrategy.PodsToDelete,
		hooks:             ptr.Deref(object.Spec.Lifecycle, v1alpha1.Lifecycle{}),
	}

	amount := func(value *intstr.IntOrString, round func(float64) float64) int {
		if percent, err := strconv.ParseFloat(strings.TrimSuffix(value.StrVal, "%"), 64); err == nil {
			return int(round(percent * float64(t.replicas) / 100))
		}
		return int(value.IntVal)
	}
	t.surge = amount(strategy.MaxSurge, math.Ceil)
	t.partition = min(amount(strategy.Partition, math.Ceil), t.replicas)
	// A percentage below 100 updates at least one pod of several.
	isPercentage := strategy.Partition.Type == intstr.String
	if isPercentage && t.replicas > 1 && amount(strategy.Partition, math.Floor) < t.replicas {
		t.partition = min(t.partition, t.replicas-1)
	}
	t.unavailable = amount(strategy.MaxUnavailable, math.Ceil)
	if t.surge > 0 && !strategy.Paused {
		t.unavailable = amount(strategy.MaxUnavailable, math.Floor)
	}
	if strategy.InPlaceUpdateStrategy != nil {
		t.grace = time.Duration(strategy.InPlaceUpdateStrategy.GracePeriodSeconds) * time.Second
	}
	return t
}

// allows reports whether any spec that Berth may have been acting on since a version passes a test.
func (s *set) allows(since int64, test func(terms) bool) bool {
	return slices.ContainsFunc(s.terms, func(t terms) bool { return (t.until == 0 || t.until > since) && test(t) })
}

func (s *set) latestTerms() terms { return s.terms[len(s.terms)-1] }

// expire ends the terms that Berth knew to be replaced when it planned a write. An edit of
// annotations or labels has no generation, so the status alone would never end its terms.
func (s *set) expire(change Change) {
	for i := range len(s.terms) - 1 {
		t := &s.terms[i]
		known := s.terms[i+1].from <= change.SetSeen || t.generation < s.Status.ObservedGeneration
		if t.until == 0 && known {
			t.until = change.Version
		}
	}
}

func (c *Checker) observeSet(change Change, object *v1alpha1.CloneSet) error {
	s := c.sets[object.UID]
	if s == nil {
		s = &set{CloneSet: &v1alpha1.CloneSet{}, revisions: map[string]int64{}}
	}
	before := s.CloneSet
	s.CloneSet = object
	keep(c.sets, object.UID, s, change.Gone)
	sameMetadata := maps.Equal(object.Annotations, before.Annotations) && maps.Equal(object.Labels, before.Labels)
	if object.Generation != before.Generation || !sameMetadata {
		t := termsOf(object)
		t.from = change.Version
		s.terms = append(s.terms, t)
	}
	s.expire(change)

	sameReport := object.Status.UpdatedReadyReplicas == before.Status.UpdatedReadyReplicas &&
		object.Status.UpdateRevision == before.Status.UpdateRevision
	if !change.ByBerth || sameReport {
		return nil
	}
	return c.checkUpdatedReady(s, change)
}

// checkUpdatedReady allows a status to count only pods that were updated and ready since Berth looked.
func (c *Checker) checkUpdatedReady(s *set, change Change) error {
	updatedAndReady := func(pod *corev1.Pod) bool {
		// A set also counts the orphans that it has yet to adopt.
		owner := metav1.GetControllerOfNoCopy(pod)
		member := selects(s, pod) && (owner == nil || owner.UID == s.UID)
		ready := routed(pod) && gateOpen(pod)
		return member && ready && revisionOf(pod) == s.Status.UpdateRevision
	}
	pods := slices.Collect(maps.Values(c.pods))
	found := count(pods, func(p *pod) bool { return p.wasStored(change.Seen, updatedAndReady) })
	if reported := int(s.Status.UpdatedReadyReplicas); found < reported {
		return Broken(Truthful, "%s reports %d pods, and %d were", s.Name, reported, found)
	}
	return nil
}

func (c *Checker) observeRevision(change Change, object *appsv1.ControllerRevision) {
	var data struct {
		Spec struct{ Template *corev1.PodTemplateSpec }
	}
	if c.templates[object.Name] == nil && json.Unmarshal(object.Data.Raw, &data) == nil {
		c.templates[object.Name] = data.Spec.Template
	}
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil || c.sets[ref.UID] == nil {
		return
	}
	s := c.sets[ref.UID]
	keep(s.revisions, object.Name, object.Revision, change.Gone)
	if !change.Gone {
		byNumber := func(a, b string) int { return cmp.Compare(s.revisions[a], s.revisions[b]) }
		s.updateRevision = slices.MaxFunc(slices.Sorted(maps.Keys(s.revisions)), byNumber)
	}
}

func (c *Checker) observeClaim(change Change, claim *corev1.PersistentVolumeClaim) error {
	wasDeleted := c.deletedClaims[claim.UID]
	c.deletedClaims[claim.UID] = change.Gone || claim.DeletionTimestamp != nil
	if !change.ByBerth || wasDeleted || !c.deletedClaims[claim.UID] {
		return nil
	}
	isClaim := func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
	}
	for _, p := range inOrder(c.pods) {
		if alive(p.latest()) && slices.ContainsFunc(p.latest().Spec.Volumes, isClaim) {
			return Broken(Claims, "%s was deleted under pod %s", claim.Name, p.latest().Name)
		}
	}
	return nil
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
