package workload

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
)

// mostCollisions bounds the names tried for one revision.
const mostCollisions = 10

// ensureRevisions stores the templates of a Deployment, whose ReplicaSet does not keep the one that it gives up.
// If the API server refuses one, the snapshot says why.
func (s *workloadSync) ensureRevisions(ctx context.Context, snapshot *plan.Snapshot, result *podwriter.Outcome) {
	for _, template := range snapshot.UnstoredTemplates() {
		created, err := s.createRevision(ctx, template, snapshot.History.NextNumber())
		if podwriter.RefusesRevision(err) {
			snapshot.Refusal = "the API server refuses the revision of its template: " + err.Error()
		}
		if err != nil {
			result.FailedToUpdate(v1alpha1.ReasonFailedUpdate, "storing the template's revision: "+err.Error(), err)
			return
		}
		snapshot.History = snapshot.History.With(revision.Decode(created))
	}
}

// createRevision stores the template under the first name that is free, or that it has already.
func (s *workloadSync) createRevision(
	ctx context.Context, template *corev1.PodTemplateSpec, number int64,
) (*appsv1.ControllerRevision, error) {
	data, err := revision.Encode(template)
	if err != nil {
		return nil, err
	}
	object := &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{berthv1alpha1.InPlaceLabel: "true"},
			OwnerReferences: []metav1.OwnerReference{s.workload.Kind.ControllerRef(s.workload)},
		},
		Data:     runtime.RawExtension{Raw: data},
		Revision: number,
	}
	for collisions := range int32(mostCollisions) {
		object.Name = revision.Name(s.workload.GetName(), data, collisions)
		created, err := s.revisionClient().Create(ctx, object)
		if !apierrors.IsAlreadyExists(err) {
			return created, err
		}
		existing, err := s.kube.AppsV1().ControllerRevisions(s.namespace).Get(ctx, object.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		isAnothers := metav1.GetControllerOfNoCopy(existing) != nil && !metav1.IsControlledBy(existing, s.workload)
		if !isAnothers && revision.Decode(existing).Holds(template) {
			// It outlived a Deployment of this name, and pods may still name it.
			patch := jsonpatch.For(existing).
				AtVersion(existing.ResourceVersion).
				Add("/metadata/labels", object.Labels).
				Add("/metadata/ownerReferences", object.OwnerReferences)
			return s.revisionClient().Acquire(ctx, existing.Name, patch)
		}
	}
	return nil, errors.New("every name tried is taken")
}
