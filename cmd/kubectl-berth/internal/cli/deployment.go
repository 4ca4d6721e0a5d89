package cli

import (
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

const (
	deploymentPausedPath = "/spec/paused"
	// revisionAnnotation holds the number of a ReplicaSet's revision.
	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// deployment is a Deployment as a workload.
type deployment struct {
	builtIn
	// paused is spec.paused, whoever set it.
	paused bool
	// held says that the pause is Berth's, to update the pods in place.
	held bool
}

func newDeployment(d *appsv1.Deployment) deployment {
	return deployment{
		builtIn: builtIn{
			Object:       d,
			ofKind:       deploymentKind,
			podTemplate:  &d.Spec.Template,
			selector:     d.Spec.Selector,
			replicas:     ptr.Deref(d.Spec.Replicas, 1),
			reportedPods: d.Status.Replicas,
		},
		paused: d.Spec.Paused,
		held:   d.Spec.Paused && d.Annotations[berthv1alpha1.HeldAnnotation] == "true",
	}
}

func (d deployment) pausedByUser() bool {
	return (d.paused && !d.held) || (d.optsIn() && d.hasPausedAnnotation())
}

// pause drops the mark, so that the pause of a held Deployment becomes the user's.
func (d deployment) pause() (edit, error) {
	e := newEdit(d, "paused")
	e.patch.Add(deploymentPausedPath, true)
	e.removeAnnotation(d, berthv1alpha1.HeldAnnotation)
	return e, nil
}

// resume never ends Berth's own pause: the Deployment's controller would replace the pods.
func (d deployment) resume() edit {
	if d.held && !d.hasPausedAnnotation() {
		return edit{
			outcome: "was not paused by a user, and stays held",
			notes: []string{"Berth holds it while it updates the pods in place; " +
				"kubectl rollout resume would release it to an ordinary rolling update"},
		}
	}
	e := newEdit(d, "resumed")
	e.removeAnnotation(d, berthv1alpha1.PausedAnnotation)
	if d.paused && !d.held {
		e.patch.Remove(deploymentPausedPath)
	}
	return e
}

func (deployment) pauseFields() []fieldpath.Path {
	return []fieldpath.Path{fieldpath.MakePathOrDie("spec", "paused")}
}

func (d deployment) history(ctx context.Context, s *session) (*history, error) {
	store, err := load(ctx, s.kube.AppsV1().ReplicaSets(d.GetNamespace()), selectedBy(d.selector), listOnce)
	if err != nil {
		return nil, err
	}
	h := &history{template: d.podTemplate}
	var revisions, active []*revision.Revision
	for _, replicaSet := range controlledBy[*appsv1.ReplicaSet](d, store) {
		r := revisionOfReplicaSet(replicaSet)
		revisions = append(revisions, r)
		if ptr.Deref(replicaSet.Spec.Replicas, 1) > 0 {
			active = append(active, r)
		}
	}
	h.revisions = revision.NewHistory(revisions...)
	h.update = nameOfRevisionHolding(h.revisions, d.podTemplate)
	for _, r := range active {
		if r.Name != h.update || len(active) == 1 {
			h.current = append(h.current, r.Name)
		}
	}

	// While it is paused, the pods belong to the one active ReplicaSet, which need not have the last number but one.
	// A held Deployment that has that template again is on its way back already, and must not go further.
	if d.paused && len(active) == 1 && (d.held || !active[0].Holds(d.podTemplate)) {
		h.stable = active[0]
	}
	return h, nil
}

func revisionOfReplicaSet(replicaSet *appsv1.ReplicaSet) *revision.Revision {
	template := replicaSet.Spec.Template.DeepCopy()
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	// One that has no valid number counts as the oldest.
	number, _ := strconv.ParseInt(replicaSet.Annotations[revisionAnnotation], 10, 64)
	meta := replicaSet.ObjectMeta
	if since, err := strconv.ParseInt(meta.Labels[berthv1alpha1.TemplateSinceLabel], 10, 64); err == nil {
		meta.CreationTimestamp = metav1.Unix(since, 0)
	}
	return &revision.Revision{
		ControllerRevision: &appsv1.ControllerRevision{
			ObjectMeta: meta,
			Revision:   number,
		},
		Template: template,
	}
}

// rollBack restores the change-cause too, or the Deployment's controller would copy the undone change's onto the
// ReplicaSet. It takes no other annotation from there: those are copies, and may include a mark that is stale.
func (d deployment) rollBack(_ context.Context, _ *session, to *revision.Revision) (edit, error) {
	e := d.returnTo(to)
	if e.patch == nil {
		return e, nil
	}
	if cause, found := to.Annotations[changeCauseAnnotation]; found {
		e.setAnnotation(d, changeCauseAnnotation, cause)
	} else {
		e.removeAnnotation(d, changeCauseAnnotation)
	}
	e.notes = slices.Concat(e.notes, podsStayNotes(d.whyUpdatesWait()))
	return e, nil
}

func (d deployment) whyUpdatesWait() string {
	if d.pausedByUser() {
		return "the Deployment is paused, so no update starts"
	}
	return ""
}
