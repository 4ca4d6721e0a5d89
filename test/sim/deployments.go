package sim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	desiredAnnotation  = "deployment.kubernetes.io/desired-replicas"
	templateHashLabel  = appsv1.DefaultDeploymentUniqueLabelKey
)

// deploymentSync is one sync of the Deployment controller. It reads the ReplicaSets afresh at each step.
type deploymentSync struct {
	world *world
	*appsv1.Deployment
}

func (w *world) syncDeployment(deployment *appsv1.Deployment) {
	d := deploymentSync{w, deployment}
	d.annotateNewest()
	switch {
	case d.Spec.Paused || d.wasScaled():
		d.scale()
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		d.recreate()
	default:
		d.roll()
	}
	d.prune()
	d.report()
}

func (d deploymentSync) replicaSets() []*appsv1.ReplicaSet {
	return ownedBy[*appsv1.ReplicaSet](d.world.store, d.Deployment)
}

func (d deploymentSync) active() []*appsv1.ReplicaSet {
	return slices.DeleteFunc(d.replicaSets(), func(r *appsv1.ReplicaSet) bool { return *r.Spec.Replicas == 0 })
}

// newest is the oldest ReplicaSet that has the template, or nil.
func (d deploymentSync) newest() *appsv1.ReplicaSet {
	for _, replicaSet := range d.replicaSets() {
		if same(withoutHash(&replicaSet.Spec.Template), &d.Spec.Template) {
			return replicaSet
		}
	}
	return nil
}

// old returns the other ReplicaSets, the lowest revision first.
func (d deploymentSync) old() []*appsv1.ReplicaSet {
	newest := d.newest()
	old := slices.DeleteFunc(d.replicaSets(), func(r *appsv1.ReplicaSet) bool { return r == newest })
	slices.SortStableFunc(old, func(a, b *appsv1.ReplicaSet) int { return revisionNumber(a) - revisionNumber(b) })
	return old
}

func withoutHash(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	stripped := *template
	stripped.Labels = maps.Clone(template.Labels)
	delete(stripped.Labels, templateHashLabel)
	return &stripped
}

func revisionNumber(replicaSet *appsv1.ReplicaSet) int {
	n, _ := strconv.Atoi(replicaSet.Annotations[revisionAnnotation])
	return n
}

func wanted(replicaSets []*appsv1.ReplicaSet) (replicas int32) {
	for _, replicaSet := range replicaSets {
		replicas += *replicaSet.Spec.Replicas
	}
	return replicas
}

// limits resolves maxSurge and maxUnavailable, which are never both zero in a rolling update.
func (d deploymentSync) limits() (surge, unavailable int32) {
	rolling := d.Spec.Strategy.RollingUpdate
	if rolling == nil {
		return 0, 0
	}
	up, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, int(*d.Spec.Replicas), true)
	down, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, int(*d.Spec.Replicas), false)
	if up == 0 && down == 0 {
		return 0, 1
	}
	return int32(up), int32(down)
}

// annotateNewest gives the newest ReplicaSet the highest revision and the Deployment's annotations, also in a pause.
func (d deploymentSync) annotateNewest() {
	newest := d.newest()
	if newest == nil {
		return
	}
	number := max(revisionNumber(newest), 1)
	for _, replicaSet := range d.old() {
		number = max(number, revisionNumber(replicaSet)+1)
	}
	edit(d.world.store, newest, func(next *appsv1.ReplicaSet) {
		for key, value := range d.Annotations {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, key, value)
		}
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, revisionAnnotation, strconv.Itoa(number))
		next.Spec.MinReadySeconds = d.Spec.MinReadySeconds
	})
}

// ensureNewest returns nil if the name is taken, which it notes for the next sync.
func (d deploymentSync) ensureNewest() *appsv1.ReplicaSet {
	if newest := d.newest(); newest != nil {
		return newest
	}
	template := d.Spec.Template.DeepCopy()
	hash := hashOf(template, *d.Status.CollisionCount)
	template.Labels[templateHashLabel] = hash
	selector := d.Spec.Selector.DeepCopy()
	selector.MatchLabels[templateHashLabel] = hash
	replicaSet := &appsv1.ReplicaSet{
		ObjectMeta: dependentOf(d.Deployment, "Deployment", d.Name+"-"+hash, template.Labels),
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: selector, Template: *template},
	}
	if nameTaken := d.world.store.create(replicaSet, false) != nil; nameTaken {
		edit(d.world.store, d.Deployment, func(next *appsv1.Deployment) { *next.Status.CollisionCount++ })
		return nil
	}
	edit(d.world.store, d.Deployment, func(next *appsv1.Deployment) {
		next.Status.Conditions = []appsv1.DeploymentCondition{d.progressing("NewReplicaSetCreated")}
	})
	d.annotateNewest()
	return d.newest()
}

func (d deploymentSync) resize(replicaSet *appsv1.ReplicaSet, replicas int32) {
	edit(d.world.store, replicaSet, func(next *appsv1.ReplicaSet) {
		next.Spec.Replicas = &replicas
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, desiredAnnotation, strconv.Itoa(int(*d.Spec.Replicas)))
	})
}

func (d deploymentSync) wasScaled() bool {
	return slices.ContainsFunc(d.active(), func(r *appsv1.ReplicaSet) bool {
		desired, noted := r.Annotations[desiredAnnotation]
		return noted && desired != strconv.Itoa(int(*d.Spec.Replicas))
	})
}

// scale follows the replicas, and makes no ReplicaSet. Several active ones keep their shares.
func (d deploymentSync) scale() {
	replicas, active := *d.Spec.Replicas, d.active()
	if len(active) == 0 {
		replicaSets := d.replicaSets()
		if len(replicaSets) > 0 {
			d.resize(cmp.Or(d.newest(), replicaSets[len(replicaSets)-1]), replicas)
		}
		return
	}
	total := replicas
	if surge, _ := d.limits(); len(active) > 1 && replicas > 0 {
		total += surge
	}
	before, left := wanted(active), total
	for _, replicaSet := range active[1:] {
		share := *replicaSet.Spec.Replicas * total / before
		d.resize(replicaSet, share)
		left -= share
	}
	d.resize(active[0], left)
}

func (d deploymentSync) recreate() {
	oldPods := 0
	for _, replicaSet := range d.old() {
		oldPods += int(*replicaSet.Spec.Replicas) + len(activePods(d.world.store, replicaSet))
		if *replicaSet.Spec.Replicas > 0 {
			d.resize(replicaSet, 0)
		}
	}
	if oldPods > 0 {
		return
	}
	if newest := d.ensureNewest(); newest != nil {
		d.resize(newest, *d.Spec.Replicas)
	}
}

// roll grows the newest ReplicaSet within maxSurge, and shrinks the others within maxUnavailable.
func (d deploymentSync) roll() {
	newest := d.ensureNewest()
	if newest == nil {
		return
	}
	replicas := *d.Spec.Replicas
	surge, unavailable := d.limits()
	room := max(replicas+surge-wanted(d.replicaSets()), 0)
	grown := min(*newest.Spec.Replicas+room, replicas)
	d.resize(newest, grown)

	// An old pod that is not available counts as if it were, and goes first.
	spare := wanted(d.old()) + min(newest.Status.AvailableReplicas, grown) - (replicas - unavailable)
	unavailableOnes := func(r *appsv1.ReplicaSet) int32 { return *r.Spec.Replicas - r.Status.AvailableReplicas }
	spare -= d.shrinkOld(spare, unavailableOnes)
	d.shrinkOld(spare, func(r *appsv1.ReplicaSet) int32 { return *r.Spec.Replicas })
}

// shrinkOld takes at most so many replicas from the old ReplicaSets in all, and returns how many it took.
func (d deploymentSync) shrinkOld(most int32, offers func(*appsv1.ReplicaSet) int32) (taken int32) {
	for _, replicaSet := range d.old() {
		if cut := min(offers(replicaSet), most-taken); cut > 0 {
			d.resize(replicaSet, *replicaSet.Spec.Replicas-cut)
			taken += cut
		}
	}
	return taken
}

// prune deletes the empty ReplicaSets beyond the history limit, in a pause or once a rollout is complete.
func (d deploymentSync) prune() {
	old := d.old()
	if !d.Spec.Paused && wanted(old) > 0 {
		return
	}
	for _, replicaSet := range old[:max(len(old)-int(*d.Spec.RevisionHistoryLimit), 0)] {
		scaledDown := replicaSet.Status.ObservedGeneration == replicaSet.Generation && replicaSet.Status.Replicas == 0
		if *replicaSet.Spec.Replicas == 0 && scaledDown {
			d.world.store.delete(replicaSet, false)
		}
	}
}

func (d deploymentSync) report() {
	stored := find[*appsv1.Deployment](d.world.store, namespace, d.Name)
	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation, CollisionCount: stored.Status.CollisionCount}
	for _, replicaSet := range d.replicaSets() {
		status.Replicas += replicaSet.Status.Replicas
		status.ReadyReplicas += replicaSet.Status.ReadyReplicas
		status.AvailableReplicas += replicaSet.Status.AvailableReplicas
	}
	if newest := d.newest(); newest != nil {
		status.UpdatedReplicas = newest.Status.Replicas
	}
	status.UnavailableReplicas = max(wanted(d.replicaSets())-status.AvailableReplicas, 0)
	status.Conditions = []appsv1.DeploymentCondition{d.progress(&stored.Status, &status)}
	edit(d.world.store, stored, func(next *appsv1.Deployment) { next.Status = status })
}
