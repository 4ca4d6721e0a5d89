package promise

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// The kinds that control pods.
const (
	cloneSetKind    = "CloneSet"
	replicaSetKind  = "ReplicaSet"
	statefulSetKind = "StatefulSet"
	daemonSetKind   = "DaemonSet"
)

var countOrPercentage = regexp.MustCompile(`^\d+%?$`)

// workloadTerms returns what the built-in kinds have in common. The budget is 1 unless an annotation sets it.
func workloadTerms(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, replicas, minReady int32) terms {
	t := terms{
		generation:  meta.Generation,
		replicas:    int(replicas),
		unavailable: 1,
		minReady:    time.Duration(minReady) * time.Second,
		paused:      meta.Annotations[berthv1alpha1.PausedAnnotation] == "true",
		template:    template,
		optedOut:    !berthv1alpha1.OptsIn(template),
	}.withOptions(meta.Annotations)

	if budget, found := meta.Annotations[berthv1alpha1.MaxUnavailableAnnotation]; found {
		t.unavailable = t.amount(new(intstr.Parse(budget)), math.Ceil)
		t.invalid = !countOrPercentage.MatchString(budget)
	}
	if grace, found := meta.Annotations[berthv1alpha1.GracePeriodAnnotation]; found {
		seconds, err := strconv.ParseUint(grace, 10, 31)
		t.grace = time.Duration(seconds) * time.Second
		t.invalid = t.invalid || err != nil
	}
	return t
}

func statefulSetTerms(object *appsv1.StatefulSet) terms {
	spec := &object.Spec
	t := workloadTerms(&object.ObjectMeta, &spec.Template, *spec.Replicas, spec.MinReadySeconds)
	onDelete := spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	t.invalid = t.invalid || !onDelete || t.unavailable == 0
	return t
}

func daemonSetTerms(object *appsv1.DaemonSet) terms {
	spec := &object.Spec
	t := workloadTerms(&object.ObjectMeta, &spec.Template, object.Status.DesiredNumberScheduled, spec.MinReadySeconds)
	onDelete := spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	t.invalid = t.invalid || !onDelete || t.unavailable == 0
	return t
}

// observeWorkload takes up a new version of a Deployment, StatefulSet or DaemonSet.
func (c *Checker) observeWorkload(change Change, selector *metav1.LabelSelector, t terms) error {
	s := c.follow(change, selector, t)
	s.expire(change)
	return s.checkOptedIn(change)
}

func optedIn(t terms) bool { return !t.optedOut }

// checkOptedIn allows Berth a write only while it may take the workload to have opted in.
func (s *set) checkOptedIn(change Change) error {
	if change.ByBerth && !s.allows(change.Version, optedIn) {
		return Broken(OptIn, "Berth wrote %s, and %s has not opted in", change.Object.GetName(), s.GetName())
	}
	return nil
}

// checkEverOptedIn is for Berth's records of a workload, which it still uses and clears up after an opt-out.
func (s *set) checkEverOptedIn(change Change) error {
	if slices.ContainsFunc(s.terms, optedIn) {
		return nil
	}
	return s.checkOptedIn(change)
}

// labelledInPlace is a pod that was made from a template which opts in, or that Berth has marked as older than that.
func labelledInPlace(pod *corev1.Pod) bool {
	value := pod.Labels[berthv1alpha1.InPlaceLabel]
	return value == "true" || value == berthv1alpha1.InPlacePending
}

// checkOptIn judges a write to a pod. After an opt-out, Berth may only finish what it began.
func checkOptIn(w write) error {
	s := w.pod.set
	const hash = appsv1.DefaultDeploymentUniqueLabelKey
	if controllerKind(w.before) == replicaSetKind && w.after.Labels[hash] != w.before.Labels[hash] {
		return Broken(LeftAlone, "Berth took %s out of its ReplicaSet's selector", w.after.Name)
	}
	finishes := w.mayHaveSeen(func(pod *corev1.Pod) bool { return labelledInPlace(pod) && !gateOpen(pod) })
	starts := w.updatesInPlace() || w.removes()
	if (finishes || w.removesMarks()) && !starts {
		return nil
	}
	return s.checkOptedIn(w.Change)
}

// removesMarks reports whether the write takes one of Berth's own labels off the pod.
func (w write) removesMarks() bool {
	drops := func(key string) bool { return w.before.Labels[key] != "" && w.after.Labels[key] == "" }
	pending := w.before.Labels[berthv1alpha1.InPlaceLabel] == berthv1alpha1.InPlacePending
	return drops(berthv1alpha1.RevisionLabel) || (pending && drops(berthv1alpha1.InPlaceLabel))
}

// onlyNotesRevision reports whether the write gives a Deployment's pod its first revision label, or takes that
// label off, and changes no other label.
func (w write) onlyNotesRevision() bool {
	if controllerKind(w.before) != replicaSetKind || (revisionOf(w.before) != "" && revisionOf(w.after) != "") {
		return false
	}
	before, after := maps.Clone(w.before.Labels), maps.Clone(w.after.Labels)
	delete(before, berthv1alpha1.RevisionLabel)
	delete(after, berthv1alpha1.RevisionLabel)
	return maps.Equal(before, after)
}

// checkLeftAlone allows no update to start on bad input, or while a Deployment's own controller replaces the pods.
func (c *Checker) checkLeftAlone(w write) error {
	mayStart := func(t terms) bool {
		// Recreate does not forbid a rollback, which ends the mix of two versions.
		leftToController := t.rolls || (t.recreates && !w.rollsBack(t))
		// The Deployment's controller replaces no pod whose ReplicaSet has the template, as after a revert.
		beingReplaced := leftToController && !c.replicaSetHas(w.before, t.template)
		return !t.invalid && !beingReplaced
	}
	if w.allowed(func(t terms) bool { return !w.startsUpdate(t) || mayStart(t) }) {
		return nil
	}
	return Broken(LeftAlone, "an update of %s starts, though %s has bad input or is in a rolling update",
		w.after.Name, w.pod.set.GetName())
}
