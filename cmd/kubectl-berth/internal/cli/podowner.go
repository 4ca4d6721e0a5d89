package cli

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// podOwner is a StatefulSet or a DaemonSet as a workload. Both own their pods, and keep ControllerRevisions.
type podOwner struct {
	builtIn
	// onDelete says that the kind's own controller leaves the updates to others.
	onDelete bool
	// currentRevision is empty for a DaemonSet, whose status names none.
	currentRevision string
	allUpdated      bool
}

func newStatefulSet(set *appsv1.StatefulSet) podOwner {
	return podOwner{
		builtIn: builtIn{
			Object:       set,
			ofKind:       statefulSetKind,
			podTemplate:  &set.Spec.Template,
			selector:     set.Spec.Selector,
			replicas:     ptr.Deref(set.Spec.Replicas, 1),
			reportedPods: set.Status.Replicas,
			ownPartition: partitionOf(set),
		},
		onDelete:        set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
		currentRevision: set.Status.CurrentRevision,
	}
}

func partitionOf(set *appsv1.StatefulSet) partition {
	rolling := set.Spec.UpdateStrategy.RollingUpdate
	if rolling == nil || ptr.Deref(rolling.Partition, 0) == 0 {
		return partition{}
	}
	return partition{"/spec/updateStrategy/rollingUpdate/partition", fmt.Sprint(*rolling.Partition)}
}

func newDaemonSet(set *appsv1.DaemonSet) podOwner {
	status := &set.Status
	return podOwner{
		builtIn: builtIn{
			Object:       set,
			ofKind:       daemonSetKind,
			podTemplate:  &set.Spec.Template,
			selector:     set.Spec.Selector,
			replicas:     status.DesiredNumberScheduled,
			reportedPods: status.CurrentNumberScheduled,
		},
		onDelete: set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType,
		allUpdated: status.ObservedGeneration == set.Generation &&
			status.UpdatedNumberScheduled == status.DesiredNumberScheduled,
	}
}

// pause refuses a workload whose pods Berth does not update, since nothing would heed the annotation.
func (p podOwner) pause() (edit, error) {
	if !p.optsIn() {
		return edit{}, p.notOptedInError()
	}
	if !p.onDelete {
		return edit{}, fmt.Errorf("%s lacks updateStrategy.type OnDelete, so its own controller updates the pods, "+
			"and that cannot be paused", p.argument())
	}
	e := newEdit(p, "paused")
	e.setAnnotation(p, berthv1alpha1.PausedAnnotation, "true")
	return e, nil
}

func (p podOwner) resume() edit {
	e := newEdit(p, "resumed")
	e.removeAnnotation(p, berthv1alpha1.PausedAnnotation)
	return e
}

func (podOwner) pauseFields() []fieldpath.Path {
	return []fieldpath.Path{
		fieldpath.MakePathOrDie("metadata", "annotations"),
		fieldpath.MakePathOrDie("metadata", "annotations", berthv1alpha1.PausedAnnotation),
	}
}

func (p podOwner) history(ctx context.Context, s *session) (*history, error) {
	store, err := load(ctx, s.kube.AppsV1().ControllerRevisions(p.GetNamespace()), selectedBy(p.selector), listOnce)
	if err != nil {
		return nil, err
	}
	var revisions []*revision.Revision
	for _, object := range controlledBy[*appsv1.ControllerRevision](p, store) {
		revisions = append(revisions, decodeAsStored(object))
	}
	h := &history{
		revisions: revision.NewHistory(revisions...),
		template:  p.podTemplate,
		current:   []string{p.currentRevision},
	}
	h.update = nameOfRevisionHolding(h.revisions, p.podTemplate)
	if p.partition().exists() && p.currentRevision != h.update {
		h.stable = decodable(h.revisions).Named(p.currentRevision)
	}
	if p.allUpdated {
		h.current = []string{h.update}
	}
	return h, nil
}

// decodeAsStored keeps the template's spelling. The kind's controller compares bytes, so it would take a template that
// only means the same for a new revision.
func decodeAsStored(object *appsv1.ControllerRevision) *revision.Revision {
	r := revision.Decode(object)
	if r.Template == nil {
		return r
	}
	var stored struct {
		Spec struct {
			Template *corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	// Decode has just read the same data.
	_ = utiljson.Unmarshal(object.Data.Raw, &stored)
	r.Template = stored.Spec.Template
	return r
}

func (p podOwner) rollBack(_ context.Context, _ *session, to *revision.Revision) (edit, error) {
	e := p.returnTo(to)
	p.podTemplate = to.Template
	e.notes = slices.Concat(e.notes, podsStayNotes(p.whyUpdatesWait()))
	return e, nil
}

func (p podOwner) whyUpdatesWait() string {
	switch {
	case p.onDelete && !p.optsIn():
		return "updateStrategy.type is OnDelete, so only new pods get the template"
	case p.onDelete && p.hasPausedAnnotation():
		return "the " + p.ofKind.Kind + " is paused, so no update starts"
	default:
		return ""
	}
}
