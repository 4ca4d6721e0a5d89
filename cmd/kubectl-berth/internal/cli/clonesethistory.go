package cli

import (
	"context"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (c cloneSet) history(ctx context.Context, s *session) (*history, error) {
	store, err := load(ctx, s.kube.AppsV1().ControllerRevisions(c.Namespace), labelled(revision.HashLabel), listOnce)
	if err != nil {
		return nil, err
	}
	h := &history{
		revisions: revision.DecodeHistory(controlledBy[*appsv1.ControllerRevision](c, store)),
		template:  podtemplate.Defaulted(&c.Spec.Template),
		current:   []string{c.Status.CurrentRevision},
		update:    c.Status.UpdateRevision,
	}
	if hasPartition(&c.Spec.UpdateStrategy) {
		h.stable = stableRevision(&c.Status, decodable(h.revisions), h.template)
	}
	return h, nil
}

func (c cloneSet) rollBack(ctx context.Context, s *session, to *revision.Revision) (edit, error) {
	stored, err := s.storedTemplate(ctx, c.CloneSet)
	if err != nil {
		return edit{}, err
	}
	template, err := spellLike(to, stored)
	if err != nil {
		return edit{}, err
	}

	e := newEdit(c, rolledBackTo(to))
	e.patch.Add(templatePath, template)
	strategy := c.Spec.UpdateStrategy
	if hasPartition(&strategy) {
		e.patch.Add(c.partition().path, 0)
		e.notes = append(e.notes,
			"lifted the partition of "+strategy.Partition.String()+", so that it holds no pod back")
		strategy.Partition = nil
	}
	e.notes = slices.Concat(e.notes, podsStayNotes(whyOldPodsStay(&strategy)))
	return e, nil
}

// stableRevision returns the revision to go back to while a partition holds a rollout, or nil if none is held.
//
// Undo lifts the partition, and the revision before may be a canary that the partition has kept from most pods. After
// the templates v1, v2, v3 the revision before is v2, and so it is after v1, v2, v1. Both times the way back is to v1.
func stableRevision(
	status *v1alpha1.CloneSetStatus, history revision.History, template *corev1.PodTemplateSpec,
) *revision.Revision {
	lastAvailable := history.Named(status.LastAvailableRevision)
	current := history.Named(status.CurrentRevision)

	// After v1, v2, v1 the template is back already, and some pods are not.
	for _, stable := range []*revision.Revision{lastAvailable, current} {
		if stable != nil && stable.Holds(template) && !allPodsRun(status, stable) {
			return stable
		}
	}
	// After v1, v2, v3 the template has yet to go back.
	if current != nil && !current.Holds(template) {
		return current
	}
	return nil
}

func allPodsRun(status *v1alpha1.CloneSetStatus, r *revision.Revision) bool {
	return status.UpdateRevision == r.Name && status.UpdatedReplicas == status.Replicas
}

// storedTemplate reads the template as it was written. Go's types would turn cpu: 0.5 into 500m.
func (s *session) storedTemplate(ctx context.Context, set *v1alpha1.CloneSet) (json.RawMessage, error) {
	data, err := s.berth.AppsV1alpha1().RESTClient().Get().
		Namespace(set.Namespace).
		Resource("clonesets").
		Name(set.Name).
		DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var stored struct {
		Spec struct {
			Template json.RawMessage `json:"template"`
		} `json:"spec"`
	}
	err = json.Unmarshal(data, &stored)
	return stored.Spec.Template, err
}
