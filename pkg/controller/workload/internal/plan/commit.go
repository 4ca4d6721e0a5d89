package plan

import (
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// The annotations by which a Deployment's controller and kubectl keep its history.
const (
	revisionAnnotation        = "deployment.kubernetes.io/revision"
	revisionHistoryAnnotation = "deployment.kubernetes.io/revision-history"
	changeCauseAnnotation     = "kubernetes.io/change-cause"
)

// Commit makes a Deployment's active ReplicaSet its new one. The steps are in order, and each may be repeated.
type Commit struct {
	// Clashes are empty ReplicaSets to delete. While there are any, the commit consists of nothing else.
	Clashes []*appsv1.ReplicaSet
	// History is an empty ReplicaSet to create, which keeps the old template for an undo; nil if none is needed.
	History *appsv1.ReplicaSet
	// Superseded is the old template's revision, to be marked with the time; nil if that is not needed.
	Superseded *revision.Revision
	// Before and After are the active ReplicaSet.
	Before, After *appsv1.ReplicaSet
}

// planCommit returns nil while it has to wait.
func planCommit(b *rollout.Builder, f *facts, d deployment) *Commit {
	active := f.replicaSets[0]
	commit := &Commit{Before: active.ReplicaSet}
	if active.revision != nil && !wasJustSuperseded(f, active.revision) {
		commit.Superseded = active.revision
	}
	var clashes []*appsv1.ReplicaSet
	keptInHistory := false
	newest := 0
	for _, rs := range f.ReplicaSets {
		newest = max(newest, revisionNumber(rs))
		hasOldTemplate := !isActive(rs) && SameTemplate(&rs.Spec.Template, &active.Spec.Template)
		switch {
		// Of two with the Deployment's template, its controller would take the older for the new one.
		case SameTemplate(&rs.Spec.Template, &d.Spec.Template) && rs.DeletionTimestamp != nil:
			b.Record(rollout.Wait{Reason: waitForController, Message: "ReplicaSet " + rs.Name + " to be deleted"})
			return nil
		case SameTemplate(&rs.Spec.Template, &d.Spec.Template):
			clashes = append(clashes, rs)
		case !hasOldTemplate, rs.DeletionTimestamp != nil:
			continue
		case revisionNumber(rs) == revisionNumber(active.ReplicaSet):
			keptInHistory = true
		default: // it is from a commit that an undo has cut short
			clashes = append(clashes, rs)
		}
	}
	if len(clashes) > 0 {
		return deleteOnceEmpty(b, f, clashes)
	}
	if !keptInHistory && ptr.Deref(d.Spec.RevisionHistoryLimit, 1) > 0 {
		commit.History = historyOf(d, active.ReplicaSet)
	}
	commit.After = withTemplateOf(d, active.ReplicaSet, newest+1)
	markTemplateSince(commit.After, f.now)
	return commit
}

// deleteOnceEmpty returns nil while one of the ReplicaSets, which are scaled to zero, may still have a pod.
func deleteOnceEmpty(b *rollout.Builder, f *facts, clashes []*appsv1.ReplicaSet) *Commit {
	for _, rs := range clashes {
		reportsNoPods := rs.Status.ObservedGeneration >= rs.Generation && rs.Status.Replicas == 0
		isItsPod := func(pod *rollout.Pod) bool { return metav1.IsControlledBy(pod, rs) }
		if !reportsNoPods || f.active.Any(isItsPod) {
			b.Record(rollout.Wait{Reason: waitForController, Message: "ReplicaSet " + rs.Name + " to be empty"})
			return nil
		}
	}
	return &Commit{Clashes: clashes}
}

// wasJustSuperseded reports whether the revision has its mark from an attempt that was cut short a moment ago. That
// mark still serves, so a commit that is repeated gets further.
func wasJustSuperseded(f *facts, r *revision.Revision) bool {
	at := supersededAt(r)
	isLater := func(other *revision.Revision) bool { return supersededAt(other).After(at) }
	return f.now.Sub(at).Abs() < stragglersWithin/2 && !slices.ContainsFunc(f.History, isLater)
}

// inactiveCopies returns the other ReplicaSets that have the same template as the active one. A revert leaves one if
// it comes between a commit's steps.
func inactiveCopies(f *facts) (copies []*appsv1.ReplicaSet) {
	for _, rs := range f.ReplicaSets {
		if !isActive(rs) && rs.DeletionTimestamp == nil && SameTemplate(&rs.Spec.Template, f.Workload.Template) {
			copies = append(copies, rs)
		}
	}
	return copies
}

func revisionNumber(rs *appsv1.ReplicaSet) int {
	number, _ := strconv.Atoi(rs.Annotations[revisionAnnotation]) // or zero, as for the Deployment's controller
	return number
}

// historyOf copies a ReplicaSet under a hash of its own, so that the copy selects none of the pods.
func historyOf(d deployment, active *appsv1.ReplicaSet) *appsv1.ReplicaSet {
	name := revision.Name(d.Name, []byte(active.UID), int32(revisionNumber(active)))
	hash := revision.Hash(name)
	source := active.DeepCopy()
	history := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:            name,
			Namespace:       d.Namespace,
			Labels:          source.Labels,
			Annotations:     source.Annotations,
			OwnerReferences: []metav1.OwnerReference{apiobject.Deployment.ControllerRef(d)},
		},
		Spec: source.Spec,
	}
	history.Spec.Replicas = new(int32(0))
	history.Spec.Selector = metav1.CloneSelectorAndAddLabel(source.Spec.Selector, templateHashLabel, hash)
	metav1.SetMetaDataLabel(&history.ObjectMeta, templateHashLabel, hash)
	metav1.SetMetaDataLabel(&history.Spec.Template.ObjectMeta, templateHashLabel, hash)
	if !metav1.HasLabel(history.ObjectMeta, berthv1alpha1.TemplateSinceLabel) {
		markTemplateSince(history, active.CreationTimestamp.Time)
	}
	// An undo copies a ReplicaSet's annotations to its Deployment.
	delete(history.Annotations, berthv1alpha1.HeldAnnotation)
	return history
}

// markTemplateSince uses a label, since an undo would copy an annotation to the Deployment.
func markTemplateSince(rs *appsv1.ReplicaSet, since time.Time) {
	metav1.SetMetaDataLabel(&rs.ObjectMeta, berthv1alpha1.TemplateSinceLabel, strconv.FormatInt(since.Unix(), 10))
}

// withTemplateOf returns the ReplicaSet as the Deployment's controller would have made it, but with the hash it has.
func withTemplateOf(d deployment, active *appsv1.ReplicaSet, number int) *appsv1.ReplicaSet {
	after := active.DeepCopy()
	after.Spec.Template = *d.Spec.Template.DeepCopy()
	delete(after.Spec.Template.Labels, templateHashLabel)
	if hash, found := active.Spec.Template.Labels[templateHashLabel]; found {
		after.Spec.Template.Labels[templateHashLabel] = hash
	}
	for key := range active.Spec.Template.Labels {
		delete(after.Labels, key)
	}
	maps.Copy(after.Labels, after.Spec.Template.Labels)

	metav1.SetMetaDataAnnotation(&after.ObjectMeta, revisionAnnotation, strconv.Itoa(number))
	delete(after.Annotations, revisionHistoryAnnotation)
	delete(after.Annotations, changeCauseAnnotation)
	if cause, found := d.Annotations[changeCauseAnnotation]; found {
		after.Annotations[changeCauseAnnotation] = cause
	}
	return after
}
