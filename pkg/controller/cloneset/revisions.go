package cloneset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
)

const (
	// mostCollisions bounds the names tried in one sync.
	mostCollisions = 10
	// refusedRevisionDelay is when a revision that admission refused is tried again.
	refusedRevisionDelay = time.Minute
)

// ensureRevision makes the template's revision the newest in the history, and the snapshot's update revision.
// If the template cannot have one, the snapshot says why, so that the running pods are still served.
func (s *setSync) ensureRevision(ctx context.Context, snapshot *plan.Snapshot) error {
	snapshot.Refusal = plan.Validate(&s.set.Spec)
	if snapshot.Refusal != "" {
		return nil
	}
	template, update := s.memory.revisions.findTemplate(s.set, snapshot.History)
	number := snapshot.History.NextNumber()
	isNewest := update != nil && snapshot.History.EndsWith(update)
	if s.set.DeletionTimestamp != nil || (isNewest && s.hasClaimTemplates(update, template)) {
		snapshot.Update = update
		return nil
	}

	// It may be the garbage collector that has taken the revision, and it would take a new one too.
	if stored := s.set.Status.UpdateRevision; stored != "" && len(snapshot.History) == 0 {
		if err := s.confirmSetStays(ctx); err != nil {
			return err
		}
	}

	var err error
	switch {
	case isNewest:
		update, err = s.renewRevision(ctx, update, update.Revision)
	case update != nil:
		update, err = s.renewRevision(ctx, update, number)
	default:
		update, err = s.createRevision(ctx, template, number)
	}
	if podwriter.RefusesRevision(err) {
		snapshot.Refusal = "spec.template: the API server refuses its revision: " + err.Error()
		if !apierror.FailsValidation(err) {
			s.wake.At(s.clock.Now().Add(refusedRevisionDelay))
		}
		return nil
	}
	if err != nil {
		return fmt.Errorf("storing the template's revision: %w", err)
	}
	snapshot.Update = update
	snapshot.History = snapshot.History.With(update)
	return nil
}

// createRevision stores the template under the first name that no other template has.
func (s *setSync) createRevision(
	ctx context.Context, template *corev1.PodTemplateSpec, number int64,
) (*revision.Revision, error) {
	data, err := revision.Encode(template)
	if err != nil {
		return nil, err
	}
	for range mostCollisions {
		object := s.newRevision(template, data, number)
		created, err := s.revisionClient().Create(ctx, object)
		if err == nil {
			return revision.Decode(created), nil
		}
		if !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
		existing, err := s.kube.AppsV1().ControllerRevisions(s.set.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if found := revision.Decode(existing); s.mayUse(existing) && found.Holds(template) {
			// The cache lacks this revision, and may lack others that are numbered below it.
			return s.renewRevision(ctx, found, max(number, existing.Revision))
		}
		s.collisionCount++
	}
	return nil, errors.New("every name tried is taken")
}

func (s *setSync) newRevision(template *corev1.PodTemplateSpec, data []byte, number int64) *appsv1.ControllerRevision {
	object := &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name:            revision.Name(s.set.Name, data, s.collisionCount),
			Labels:          maps.Clone(template.Labels),
			Annotations:     s.withClaimTemplates(s.set.Annotations, template),
			OwnerReferences: []metav1.OwnerReference{kind.ControllerRef(s.set)},
		},
		Data:     runtime.RawExtension{Raw: data},
		Revision: number,
	}
	metav1.SetMetaDataLabel(&object.ObjectMeta, revision.HashLabel, revision.Hash(object.Name))
	delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	return object
}

// mayUse reports whether a revision is there to stay, and is the set's or an orphan.
func (s *setSync) mayUse(object *appsv1.ControllerRevision) bool {
	isAnothers := metav1.GetControllerOfNoCopy(object) != nil && !metav1.IsControlledBy(object, s.set)
	return !isAnothers && object.DeletionTimestamp == nil
}

// hasClaimTemplates reports whether a revision remembers the set's claim templates as they are now.
func (s *setSync) hasClaimTemplates(r *revision.Revision, template *corev1.PodTemplateSpec) bool {
	return maps.Equal(r.Annotations, s.withClaimTemplates(r.Annotations, template))
}

// withClaimTemplates returns a copy of the update revision's annotations, brought up to date.
func (s *setSync) withClaimTemplates(
	annotations map[string]string, template *corev1.PodTemplateSpec,
) map[string]string {
	remembered := plan.RememberClaimTemplates(s.set, template, annotations)
	return withAnnotations(annotations, map[string]string{plan.ClaimTemplatesAnnotation: remembered})
}

// renewRevision gives a revision a number and the set's claim templates, and adopts it if it is an orphan.
func (s *setSync) renewRevision(ctx context.Context, r *revision.Revision, number int64) (*revision.Revision, error) {
	object := r.ControllerRevision
	meta := object.ObjectMeta.DeepCopy()
	metav1.SetMetaDataLabel(meta, revision.HashLabel, revision.Hash(object.Name))
	if !metav1.IsControlledBy(object, s.set) {
		if err := s.confirmSetStays(ctx); err != nil {
			return nil, err
		}
		meta.OwnerReferences = append(meta.OwnerReferences, kind.ControllerRef(s.set))
	}
	patch := jsonpatch.For(object).
		AtVersion(object.ResourceVersion).
		Add("/metadata/labels", meta.Labels).
		Add("/metadata/ownerReferences", meta.OwnerReferences).
		Add("/metadata/annotations", s.withClaimTemplates(meta.Annotations, r.Template)).
		Add("/revision", number)
	renewed, err := s.revisionClient().Acquire(ctx, object.Name, patch)
	if err != nil {
		return nil, err
	}
	return revision.Decode(renewed), nil
}
