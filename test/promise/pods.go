package promise

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// pod is every version of one pod. That of a pod which is gone or has left its set is terminating.
type pod struct {
	set      *set
	versions []podVersion
	// takenAt is the version at which Berth last took it out of service, and closedAt the one at which
	// an update last began.
	takenAt, closedAt int64
	// restartAt is the version at which Berth last took it for a restart that may be no update.
	restartAt int64
	// scaledIn is the write that removed it, if that needs no update to explain it.
	scaledIn *write
	// closedIn is the set that it had at closedAt.
	closedIn *set
	// leftAt is when it last stopped getting requests.
	leftAt time.Time
	// stored is the pod as it really is, in or out of its set; nil once it is gone.
	stored *corev1.Pod
	// start is the latest update that Berth began on it.
	start   start
	arrival arrival
	// instances are those of its containers, by container ID.
	instances map[string]instance
	// garbled says that someone else has changed the records of an update.
	garbled bool
	// abandonedAfterOptOut says that of its latest update.
	abandonedAfterOptOut bool
	// madeFrom is the template that its ReplicaSet, if it has one, had when the pod appeared.
	madeFrom *corev1.PodTemplateSpec
}

type podVersion struct {
	*corev1.Pod
	version int64
	// stored differs from Pod in not being marked as terminating when it has left its set.
	stored *corev1.Pod
}

func (p *pod) latest() *corev1.Pod { return p.versions[len(p.versions)-1].Pod }

// was reports whether the pod has matched at any time since both versions.
func (p *pod) was(since, alsoSince int64, matches func(*corev1.Pod) bool) bool {
	for _, v := range slices.Backward(p.versions) {
		if matches(v.Pod) {
			return true
		}
		if v.version <= max(since, alsoSince) {
			break
		}
	}
	return false
}

// aliveAt reports whether the pod had begun by a version, and not ended.
func (p *pod) aliveAt(version int64) bool {
	for _, v := range slices.Backward(p.versions) {
		if v.version <= version {
			return alive(v.Pod)
		}
	}
	return false
}

// wasStored is was for the pod as it really was.
func (p *pod) wasStored(since int64, matches func(*corev1.Pod) bool) bool {
	for _, v := range slices.Backward(p.versions) {
		if v.stored != nil && matches(v.stored) {
			return true
		}
		if v.version <= since {
			break
		}
	}
	return false
}

func condition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return corev1.PodCondition{}
}

func alive(pod *corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	return pod.DeletionTimestamp == nil && !ended
}

// routed reports whether a Service sends the pod requests.
func routed(pod *corev1.Pod) bool {
	return alive(pod) && condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// controllerKind returns the kind of an object's controller, or "".
func controllerKind(object metav1.Object) string {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		return ref.Kind
	}
	return ""
}

func ofBuiltInKind(pod *corev1.Pod) bool {
	kind := controllerKind(pod)
	return kind == replicaSetKind || kind == statefulSetKind || kind == daemonSetKind
}

func listsGate(spec *corev1.PodSpec) bool {
	return slices.Contains(spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: v1alpha1.InPlaceUpdateReady})
}

// ungated is a pod of a built-in kind that has no readiness gate, and so cannot be drained.
func ungated(pod *corev1.Pod) bool { return ofBuiltInKind(pod) && !listsGate(&pod.Spec) }

// gateOpen is a pod with no update under way.
func gateOpen(pod *corev1.Pod) bool {
	gate := condition(pod, v1alpha1.InPlaceUpdateReady)
	if gate.Status == "" && ungated(pod) {
		return controllerKind(pod) == replicaSetKind || pod.Labels[berthv1alpha1.RevisionLabel] == ""
	}
	return gate.Status == corev1.ConditionTrue && gate.Reason == ""
}

func state(pod *corev1.Pod) v1alpha1.LifecycleState {
	return v1alpha1.LifecycleState(pod.Labels[v1alpha1.LifecycleStateLabel])
}

// normal is a pod that no hook holds. The built-in kinds have no hooks.
func normal(pod *corev1.Pod) bool {
	return state(pod) == v1alpha1.LifecycleStateNormal || ofBuiltInKind(pod)
}

// inService is a pod that gets requests, and that nothing Berth has done will stop.
func inService(pod *corev1.Pod) bool {
	heldByHook := condition(pod, v1alpha1.KruisePodReady).Status == corev1.ConditionFalse ||
		state(pod) == v1alpha1.LifecycleStatePreparingDelete
	return routed(pod) && gateOpen(pod) && !heldByHook
}

func available(t terms, now time.Time) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		readyFor := now.Sub(condition(pod, corev1.PodReady).LastTransitionTime.Time)
		return inService(pod) && normal(pod) && readyFor >= t.minReady
	}
}

// revisionOf returns the ControllerRevision that a pod's label names. A Deployment's pod has none until it is updated.
func revisionOf(pod *corev1.Pod) string {
	label := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	switch controllerKind(pod) {
	case replicaSetKind:
		return pod.Labels[berthv1alpha1.RevisionLabel]
	case daemonSetKind:
		return metav1.GetControllerOfNoCopy(pod).Name + "-" + label
	default:
		return label
	}
}

func longRunning(spec *corev1.PodSpec) []corev1.Container {
	runsOnce := func(c corev1.Container) bool { return c.RestartPolicy == nil }
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), runsOnce)
	return slices.Concat(spec.Containers, sidecars)
}

func (c *Checker) observePod(change Change, object *corev1.Pod) error {
	owner := c.ownerOf(object)
	p := c.pods[object.UID]
	if p == nil {
		return c.observeNewPod(change, object, owner)
	}
	if owner != nil && owner != p.set {
		p.moveTo(owner)
	}

	before, storedBefore := p.latest(), p.stored
	p.record(change, object)
	w := write{Change: change, pod: p, before: before, after: p.latest()}
	if change.ByBerth {
		p.set.expire(change)
		err := cmp.Or(checkOptIn(w), p.checkBudget(change, before), c.checkRolloutInAnyOrder(w), checkHooks(w))
		if err != nil {
			return err
		}
	}
	if err := c.checkSteps(w); err != nil || change.Gone {
		return err
	}
	if err := c.checkImageChanges(p, storedBefore, object, change.At); err != nil {
		return err
	}
	return c.checkUpdated(p, storedBefore)
}

// checkImageChanges judges each new image as a restart, since the kubelet may act on it at once.
func (c *Checker) checkImageChanges(p *pod, before, after *corev1.Pod, now time.Time) error {
	earlier := longRunning(&before.Spec)
	for i, container := range longRunning(&after.Spec) {
		if container.Image == earlier[i].Image {
			continue
		}
		if err := c.checkRestart(p, before, container.Name, now); err != nil {
			return err
		}
	}
	return nil
}

// observeNewPod takes up a pod that was created for a set, or that a set has adopted.
func (c *Checker) observeNewPod(change Change, object *corev1.Pod, owner *set) error {
	if owner == nil {
		return unrelated(change, object)
	}
	p := &pod{set: owner, stored: object, instances: map[string]instance{}}
	if replicaSet := c.replicaSetOf(object); replicaSet != nil {
		p.madeFrom = templateOf(replicaSet)
	}
	p.record(change, object)
	c.pods[object.UID] = p
	owner.pods = append(owner.pods, p)
	if change.ByBerth && !madeByASet(object) {
		return Broken(Bystanders, "Berth gave %s the pod %s", owner.GetName(), object.Name)
	}
	if len(object.Status.Conditions) > 0 { // it has a past, so it was adopted
		return nil
	}
	owner.expire(change)
	return cmp.Or(owner.checkCreation(change, object), p.checkArrival(change))
}

func (p *pod) moveTo(owner *set) {
	p.set.pods = slices.DeleteFunc(p.set.pods, func(other *pod) bool { return other == p })
	p.set = owner
	owner.pods = append(owner.pods, p)
}

func (p *pod) record(change Change, object *corev1.Pod) {
	before := p.stored
	if routed(before) && !routed(object) {
		p.leftAt = change.At
	}
	if gateOpen(before) && !gateOpen(object) {
		p.closedAt = change.Version
		p.closedIn = p.set
	}
	for _, key := range []string{v1alpha1.InPlaceUpdateStateAnnotation, v1alpha1.InPlaceUpdateGraceAnnotation} {
		p.garbled = p.garbled || (!change.ByBerth && before.Annotations[key] != object.Annotations[key])
	}
	// Only Berth begins or abandons an update. A record that someone else garbles changes nothing that the pod runs.
	const record = v1alpha1.InPlaceUpdateStateAnnotation
	staysAbandoned := isAbandoned(before) && isAbandoned(object)
	if change.ByBerth && before.Annotations[record] != object.Annotations[record] && !staysAbandoned {
		p.abandonedAfterOptOut = isAbandoned(object) && p.set.latestTerms().optedOut
	}
	p.noteInstances(object)

	p.stored = object
	if change.Gone {
		p.stored = nil
	}
	if change.Gone || metav1.GetControllerOfNoCopy(object) == nil || !selects(p.set, object) {
		left := *object
		left.DeletionTimestamp = &metav1.Time{}
		object = &left
	}
	p.versions = append(p.versions, podVersion{object, change.Version, p.stored})
}

// madeByASet tells a CloneSet's pod, with or without an owner, by its name.
func madeByASet(pod *corev1.Pod) bool {
	id := pod.Labels[v1alpha1.InstanceIDLabel]
	return id != "" && strings.HasSuffix(pod.Name, "-"+id)
}

// unrelated lets pass the pods of a set that is gone, which Berth may not know yet, and those that a set has lost.
func unrelated(change Change, object *corev1.Pod) error {
	ref := metav1.GetControllerOfNoCopy(object)
	berths := madeByASet(object)
	if ref != nil {
		berths = ref.Kind == cloneSetKind
	}
	if change.ByBerth && !berths && !labelledInPlace(object) {
		return Broken(Bystanders, "Berth wrote %s", object.Name)
	}
	return nil
}

func selects(s *set, pod *corev1.Pod) bool {
	for key, value := range s.selector.MatchLabels {
		if pod.Labels[key] != value {
			return false
		}
	}
	return true
}

func (s *set) checkCreation(change Change, created *corev1.Pod) error {
	running := count(s.pods, func(p *pod) bool { return alive(p.latest()) })
	held := count(s.pods, func(p *pod) bool {
		return alive(p.latest()) && state(p.latest()) == v1alpha1.LifecycleStatePreparingDelete
	})
	withinSurge := func(t terms) bool {
		return running <= t.replicas+t.surge || (t.replacesHeld && running-held <= t.replicas+t.surge)
	}
	if change.ByBerth && !s.allows(change.Version, withinSurge) {
		return Broken(MaxSurge, "%s is pod number %d under %+v", created.Name, running, s.latestTerms())
	}
	return nil
}

// checkBudget judges a write of Berth's. A pod that has failed since Berth looked still counts for it.
func (p *pod) checkBudget(change Change, before *corev1.Pod) error {
	after, s := p.latest(), p.set
	took := func(counts func(*corev1.Pod) bool) bool { return counts(before) && !counts(after) }
	left := func(counts func(*corev1.Pod) bool) int {
		return count(s.pods, func(other *pod) bool {
			return other != p && other.was(change.Seen, other.takenAt, counts)
		})
	}
	if took(inService) || took(gateOpen) || took(alive) {
		p.takenAt = change.Version
	}
	withinBudget := func(t terms) bool {
		floor := t.replicas - t.unavailable
		if took(inService) && left(inService) < floor {
			return false
		}
		// A pod that came of age after the plan was made was rightly taken as unavailable.
		wasAvailable := available(t, change.PlannedAt)(before)
		isAvailable := available(t, change.At)
		return !wasAvailable || isAvailable(after) || left(isAvailable) >= floor
	}
	if !s.allows(change.Version, withinBudget) {
		return Broken(MaxUnavailable, "taking %s leaves %d in service under %+v",
			after.Name, left(inService), s.latestTerms())
	}
	return nil
}

// Restarting checks that a node may stop a container for an update.
func (c *Checker) Restarting(object *corev1.Pod, container string, now time.Time) error {
	if p := c.pods[object.UID]; p != nil && p.stored != nil {
		return c.checkRestart(p, p.stored, container, now)
	}
	return nil
}

func (c *Checker) checkRestart(p *pod, object *corev1.Pod, container string, now time.Time) error {
	// An update keeps the terms that it began under, even if another set adopts its pod.
	allowed := func(test func(terms) bool) bool {
		if gateOpen(object) {
			return p.set.allows(c.version, test)
		}
		return p.set.allows(p.closedAt, test) || (p.closedIn != nil && p.closedIn.allows(p.closedAt, test))
	}
	switch {
	case !alive(object), allowed(func(t terms) bool { return slices.Contains(t.exempt, container) }):
		return nil
	case ungated(object) && allowed(func(t terms) bool { return !c.newPodHasGate(t, now) }):
		return nil
	case routed(object):
		return Broken(Drain, "container %s of %s restarts in service", container, object.Name)
	case !allowed(func(t terms) bool { return now.Sub(p.leftAt) >= t.grace }):
		return Broken(Drain, "container %s of %s restarts %v after it left service",
			container, object.Name, now.Sub(p.leftAt))
	default:
		return nil
	}
}
