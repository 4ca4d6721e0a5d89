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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// mostCollisions bounds the names tried in one sync.
const mostCollisions = 10

// refusedRevisionDelay is when a revision that admission refused is tried again.
const refusedRevisionDelay = time.Minute

// defaultedTemplate is that of one generation, and the revision that was last found to hold it.
type defaultedTemplate struct {
	*corev1.PodTemplateSpec
	generation int64
	heldBy     *revision.Revision
}

// findTemplate compares the template with the history only when either has changed.
func (p *pass) findTemplate(history revision.History) (*corev1.PodTemplateSpec, *revision.Revision) {
	t := &p.memory.template
	if t.PodTemplateSpec == nil || t.generation != p.set.Generation {
		*t = defaultedTemplate{PodTemplateSpec: podtemplate.Defaulted(&p.set.Spec.Template), generation: p.set.Generation}
	}
	if t.heldBy == nil || t.heldBy != history.Named(p.set.Status.UpdateRevision) {
		t.heldBy = history.Holding(t.PodTemplateSpec, p.set.Status.UpdateRevision)
	}
	return t.PodTemplateSpec, t.heldBy
}

// decodeHistory decodes each revision once.
func (p *pass) decodeHistory(objects []*appsv1.ControllerRevision) revision.History {
	decoded := make(map[types.UID]*revision.Revision, len(objects))
	history := make([]*revision.Revision, 0, len(objects))
	for _, object := range objects {
		r := p.memory.decoded[object.UID]
		if r == nil || r.ResourceVersion != object.ResourceVersion {
			r = revision.Decode(object)
			clear(p.memory.diffs)
			// An adopted revision may be from before the selector changed. Its pods would be released at once.
			if r.Template != nil && p.set.Spec.Selector != nil && !clonesetplan.Selects(p.set, r.Template.Labels) {
				p.memory.invalidRevisions.Insert(r.Name)
			}
		}
		decoded[object.UID] = r
		history = append(history, r)
	}
	p.memory.decoded = decoded
	return revision.NewHistory(history...)
}

// resolveUpdateRevision finds the template's revision and makes it the newest, or stores
// it. If that cannot be done, the snapshot says why and the running pods are still served.
func (p *pass) resolveUpdateRevision(ctx context.Context, snapshot *clonesetplan.Snapshot) error {
	p.collisionCount = ptr.Deref(p.set.Status.CollisionCount, 0)
	if snapshot.Refusal = clonesetplan.Validate(&p.set.Spec); snapshot.Refusal != "" {
		return nil
	}
	template, update := p.findTemplate(snapshot.History)
	number := snapshot.History.NextNumber()

	if update != nil && update.Revision == number-1 {
		number--
	}

	var err error
	switch {
	case p.set.DeletionTimestamp != nil, update != nil && update.Revision == number && maps.Equal(update.Annotations, p.withClaimTemplates(update.Annotations, template)):
		snapshot.Update = update
		return nil
	case update != nil:
		update, err = p.claimRevision(ctx, update, number)
	default:
		update, err = p.createRevision(ctx, template, number)
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsRequestEntityTooLargeError(err) {
		snapshot.Refusal = "spec.template: the API server refuses its revision: " + err.Error()
		if !apierror.FailsValidation(err) {
			p.wake.At(p.clock.Now().Add(refusedRevisionDelay))
		}
		return nil
	} else if err != nil {
		return fmt.Errorf("storing the template's revision: %w", err)
	}
	snapshot.Update, snapshot.History = update, snapshot.History.With(update)
	return nil
}

func (p *pass) createRevision(ctx context.Context, template *corev1.PodTemplateSpec, number int64) (*revision.Revision, error) {
	data, err := revision.Encode(template)
	if err != nil {
		return nil, err
	}
	client := p.kube.AppsV1().ControllerRevisions(p.set.Namespace)
	for range mostCollisions {
		object := &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{
				Name:            revision.Name(p.set.Name, data, p.collisionCount),
				Labels:          maps.Clone(template.Labels),
				Annotations:     p.withClaimTemplates(p.set.Annotations, template),
				OwnerReferences: []metav1.OwnerReference{kind.ControllerRef(p.set)},
			},
			Data:     runtime.RawExtension{Raw: data},
			Revision: number,
		}
		metav1.SetMetaDataLabel(&object.ObjectMeta, revision.HashLabel, revision.Hash(object.Name))
		delete(object.Annotations, corev1.LastAppliedConfigAnnotation)

		created, err := p.revisionClient().Create(ctx, object)
		if err == nil {
			return revision.Decode(created), nil
		} else if !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
		existing, err := client.Get(ctx, object.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		claimable := metav1.GetControllerOfNoCopy(existing) == nil || metav1.IsControlledBy(existing, p.set)
		if claimable && existing.DeletionTimestamp == nil && revision.Decode(existing).Holds(template) {
			// The cache lacks this revision, and may lack others that are numbered below it.
			return p.claimRevision(ctx, revision.Decode(existing), max(number, existing.Revision))
		}
		p.collisionCount++
	}
	return nil, errors.New("every name tried is taken")
}

// withClaimTemplates returns a copy of the update revision's annotations, brought up to date.
func (p *pass) withClaimTemplates(annotations map[string]string, template *corev1.PodTemplateSpec) map[string]string {
	return withAnnotations(annotations, map[string]string{clonesetplan.ClaimTemplatesAnnotation: clonesetplan.RememberClaimTemplates(p.set, template, annotations)})
}

// claimRevision makes a revision the set's newest, adopting it if it is an orphan.
func (p *pass) claimRevision(ctx context.Context, r *revision.Revision, number int64) (*revision.Revision, error) {
	object := r.ControllerRevision
	meta := object.ObjectMeta.DeepCopy()
	metav1.SetMetaDataLabel(meta, revision.HashLabel, revision.Hash(object.Name))
	if !metav1.IsControlledBy(object, p.set) {
		if err := p.confirmSetStays(ctx); err != nil {
			return nil, err
		}
		meta.OwnerReferences = append(meta.OwnerReferences, kind.ControllerRef(p.set))
	}
	patch := jsonpatch.For(object).AtVersion(object.ResourceVersion).
		Add("/metadata/labels", meta.Labels).Add("/metadata/ownerReferences", meta.OwnerReferences).
		Add("/metadata/annotations", p.withClaimTemplates(meta.Annotations, r.Template)).Add("/revision", number)
	claimed, err := p.revisionClient().Acquire(ctx, object.Name, patch)
	if err != nil {
		return nil, err
	}
	return revision.Decode(claimed), nil
}

func (p *pass) pruneRevisions(ctx context.Context, obsolete []*revision.Revision) error {
	for _, r := range obsolete {
		if r.DeletionTimestamp != nil {
			continue
		}
		err := p.revisionClient().Delete(ctx, r.ControllerRevision, apiobject.IfUnchanged(r))
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting revision %s: %w", r.Name, err)
		}
	}
	return nil
}
