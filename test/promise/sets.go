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
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// set is a workload of any kind, and all that it has asked for.
type set struct {
	// Object is its latest version.
	metav1.Object
	selector *metav1.LabelSelector
	terms    []terms
	pods     []*pod
	report   report
	// state is its RolloutState, or nil.
	state *berthv1alpha1.RolloutState
	// canary is the last record of its steps that Berth has stored, or nil.
	canary *canary
	// isScaledAway is the checker's.
	isScaledAway func(*corev1.Pod) bool

	// The rest is a CloneSet's alone.

	cloneSet *v1alpha1.CloneSet
	// revisions has the number of each of its revisions, by name.
	revisions map[string]int64
	// updateRevision is the one that had the highest number when Berth last stored one.
	updateRevision string
}

// builtIn reports whether it is a Deployment, StatefulSet or DaemonSet.
func (s *set) builtIn() bool { return s.cloneSet == nil }

// report is what Berth says of a set, in a CloneSet's status or in a RolloutState.
type report struct {
	generation     int64
	replicas       int
	updateRevision string
	lastAvailable  string
	rolledBack     bool
	stalePods      int
	// progress is nil if there is no such condition.
	progress *metav1.Condition
}

func reportOf(status *v1alpha1.CloneSetStatus) report {
	r := report{
		generation:     status.ObservedGeneration,
		replicas:       int(status.Replicas),
		updateRevision: status.UpdateRevision,
		lastAvailable:  status.LastAvailableRevision,
		rolledBack:     status.RolledBackRevision != "",
		stalePods:      stalePodsIn(status.Configuration),
	}
	if c := status.Condition(v1alpha1.CloneSetConditionProgressing); c != nil {
		r.progress = &metav1.Condition{Status: metav1.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message}
	}
	return r
}

// terms are the numbers of one version of a spec.
type terms struct {
	generation int64
	// from is the version that stored them, and until the one by which Berth knew later terms; 0 before.
	from, until int64
	storedAt    time.Time

	replicas, unavailable, surge, partition int
	minReady, grace                         time.Duration
	exempt                                  []string
	replacesHeld                            bool

	paused, onDelete, pullFirst     bool
	autoRollback, partitionRollback bool
	followsConfig, namesPolicy      bool
	podsToDelete                    []string
	hooks                           v1alpha1.Lifecycle

	template *corev1.PodTemplateSpec
	// optedOut says that a workload of a built-in kind has not opted in.
	optedOut bool
	// invalid says that its strategy, budget or grace period lets Berth update no pod.
	invalid bool
	// held says that Berth's policy has paused a Deployment, and rolls that nobody has.
	held, rolls bool
	// recreates says that a Deployment's strategy is Recreate.
	recreates bool
	// deadline is a Deployment's progress deadline, if an annotation sets it.
	deadline time.Duration
}

// withOptions adds what the annotations say that all kinds have.
func (t terms) withOptions(annotations map[string]string) terms {
	t.exempt = strings.Split(annotations[v1alpha1.NoDrainContainersAnnotation], ",")
	t.pullFirst = annotations[v1alpha1.PullFirstAnnotation] != "false"
	t.followsConfig = annotations[berthv1alpha1.FollowConfigAnnotation] == "true"
	_, t.namesPolicy = annotations[berthv1alpha1.RolloutPolicyAnnotation]
	t.autoRollback = annotations[v1alpha1.AutoRollbackAnnotation] == "true"
	return t
}

// amount returns a count, or that percentage of the replicas.
func (t terms) amount(value *intstr.IntOrString, round func(float64) float64) int {
	if percent, err := strconv.ParseFloat(strings.TrimSuffix(value.StrVal, "%"), 64); err == nil {
		return int(round(percent * float64(t.replicas) / 100))
	}
	return int(value.IntVal)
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
		replacesHeld:      object.Labels[v1alpha1.ExcludePreparingDeleteLabel] == "true",
		paused:            strategy.Paused,
		onDelete:          strategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType,
		partitionRollback: object.Annotations[v1alpha1.PartitionRollbackAnnotation] == "true",
		podsToDelete:      object.Spec.ScaleStrategy.PodsToDelete,
		hooks:             ptr.Deref(object.Spec.Lifecycle, v1alpha1.Lifecycle{}),
		template:          &object.Spec.Template,
	}.withOptions(object.Annotations)

	t.surge = t.amount(strategy.MaxSurge, math.Ceil)
	t.partition = min(t.amount(strategy.Partition, math.Ceil), t.replicas)
	// A percentage below 100 updates at least one pod of several.
	isPercentage := strategy.Partition.Type == intstr.String
	if isPercentage && t.replicas > 1 && t.amount(strategy.Partition, math.Floor) < t.replicas {
		t.partition = min(t.partition, t.replicas-1)
	}
	t.unavailable = t.amount(strategy.MaxUnavailable, math.Ceil)
	if t.surge > 0 && !strategy.Paused {
		t.unavailable = t.amount(strategy.MaxUnavailable, math.Floor)
	}
	if strategy.InPlaceUpdateStrategy != nil {
		t.grace = time.Duration(strategy.InPlaceUpdateStrategy.GracePeriodSeconds) * time.Second
	}
	return t
}

// allows reports whether any spec that Berth may have been acting on since a version passes a test.
func (s *set) allows(since int64, test func(terms) bool) bool {
	return slices.ContainsFunc(s.terms, func(t terms) bool { return t.inForce(since) && test(t) })
}

func (t terms) inForce(since int64) bool { return t.until == 0 || t.until > since }

func (s *set) latestTerms() terms { return s.terms[len(s.terms)-1] }

// expire ends the terms that Berth knew to be replaced when it planned a write. An edit of
// annotations or labels has no generation, so the status alone would never end its terms.
func (s *set) expire(change Change) {
	for i := range len(s.terms) - 1 {
		t := &s.terms[i]
		known := s.terms[i+1].from <= change.SetSeen || t.generation < s.report.generation
		if t.until == 0 && known {
			t.until = change.Version
		}
	}
}

// follow takes up a new version of a workload, and its terms if they may differ from the last.
func (c *Checker) follow(change Change, selector *metav1.LabelSelector, t terms) *set {
	object := change.Object
	s := c.sets[object.GetUID()]
	if s == nil {
		s = &set{revisions: map[string]int64{}, isScaledAway: c.isScaledAway}
	}
	// A DaemonSet's replicas are in its status, so they change with no new generation.
	if s.Object == nil || edited(s.Object, object) || s.latestTerms().replicas != t.replicas {
		t.from = change.Version
		t.storedAt = change.At
		s.terms = append(s.terms, t)
	}
	s.Object = object
	s.selector = selector
	keep(c.sets, object.GetUID(), s, change.Gone)
	return s
}

// edited reports whether the spec, the labels or the annotations differ.
func edited(before, after metav1.Object) bool {
	return before.GetGeneration() != after.GetGeneration() ||
		!maps.Equal(before.GetAnnotations(), after.GetAnnotations()) ||
		!maps.Equal(before.GetLabels(), after.GetLabels())
}

// ownerOf returns the set that controls an object, itself or through a ReplicaSet; or nil.
func (c *Checker) ownerOf(object metav1.Object) *set {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil {
		return nil
	}
	if replicaSet := c.replicaSets[ref.UID]; replicaSet != nil {
		return c.ownerOf(replicaSet)
	}
	return c.sets[ref.UID]
}

func (c *Checker) observeSet(change Change, object *v1alpha1.CloneSet) error {
	s := c.follow(change, object.Spec.Selector, termsOf(object))
	before := cmp.Or(s.cloneSet, &v1alpha1.CloneSet{})
	s.cloneSet = object
	s.report = reportOf(&object.Status)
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
		member := selects(s, pod) && (owner == nil || owner.UID == s.GetUID())
		ready := routed(pod) && gateOpen(pod)
		return member && ready && revisionOf(pod) == s.report.updateRevision
	}
	pods := slices.Collect(maps.Values(c.pods))
	found := count(pods, func(p *pod) bool { return p.wasStored(change.Seen, updatedAndReady) })
	if reported := int(s.cloneSet.Status.UpdatedReadyReplicas); found < reported {
		return Broken(Truthful, "%s reports %d pods, and %d were", s.GetName(), reported, found)
	}
	return nil
}

func (c *Checker) observeRevision(change Change, object *appsv1.ControllerRevision) error {
	var data struct {
		Spec struct{ Template *corev1.PodTemplateSpec }
	}
	if c.templates[object.Name] == nil && json.Unmarshal(object.Data.Raw, &data) == nil {
		c.templates[object.Name] = data.Spec.Template
	}
	s := c.ownerOf(object)
	if s == nil {
		return nil
	}
	if s.builtIn() {
		return s.checkEverOptedIn(change)
	}
	keep(s.revisions, object.Name, object.Revision, change.Gone)
	if !change.Gone {
		byNumber := func(a, b string) int { return cmp.Compare(s.revisions[a], s.revisions[b]) }
		s.updateRevision = slices.MaxFunc(slices.Sorted(maps.Keys(s.revisions)), byNumber)
	}
	return nil
}

func (c *Checker) observeClaim(change Change, claim *corev1.PersistentVolumeClaim) error {
	wasDeleted := c.deletedClaims[claim.UID]
	c.deletedClaims[claim.UID] = change.Gone || claim.DeletionTimestamp != nil
	if !change.ByBerth {
		return nil
	}
	deletes := !wasDeleted && c.deletedClaims[claim.UID]
	isClaim := func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
	}
	for _, p := range inOrder(c.pods) {
		mounts := slices.ContainsFunc(p.latest().Spec.Volumes, isClaim)
		if mounts && p.set.builtIn() {
			return Broken(Claims, "Berth wrote %s, a claim of pod %s", claim.Name, p.latest().Name)
		}
		if mounts && deletes && alive(p.latest()) {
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
