package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (s *session) undoCommand() *cobra.Command {
	var number int64
	run := func(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error { return s.undo(ctx, set, number) }
	cmd := s.commandOnSet("undo NAME", "Return the template and all pods to an earlier revision", run)
	cmd.Flags().Int64Var(&number, "to-revision", 0,
		"The revision's number; 0 means the one before or, at a partition, the stable one.")
	return cmd
}

func (s *session) undo(ctx context.Context, set *v1alpha1.CloneSet, number int64) error {
	history, err := s.readHistory(ctx, set)
	if err != nil {
		return err
	}
	target, err := undoTarget(set, history, number)
	if err != nil {
		return err
	}
	stored, err := s.storedTemplate(ctx, set)
	if err != nil {
		return err
	}
	template, err := spellLike(target, stored)
	if err != nil {
		return err
	}

	patch := patchFor(set)
	patch.Add("/spec/template", template)
	var notes []string
	strategy := set.Spec.UpdateStrategy
	if hasPartition(&strategy) {
		patch.Add("/spec/updateStrategy/partition", 0)
		notes = append(notes, "lifted the partition of "+strategy.Partition.String()+", so that it holds no pod back")
		strategy.Partition = nil
	}
	if cause := whyOldPodsStay(&strategy); cause != "" {
		notes = append(notes, "the pods do not return yet: "+cause)
	}
	return s.edit(ctx, set, patch, fmt.Sprint("rolled back to revision ", target.Revision), notes...)
}

// undoTarget returns the revision of that number or, for 0, the one to go back to.
func undoTarget(set *v1alpha1.CloneSet, history revision.History, number int64) (*revision.Revision, error) {
	undecodable := func(r *revision.Revision) bool { return r.Template == nil }
	history = slices.DeleteFunc(slices.Clone(history), undecodable)
	if number != 0 {
		i := slices.IndexFunc(history, func(r *revision.Revision) bool { return r.Revision == number })
		if i < 0 {
			return nil, fmt.Errorf("%s has no revision %d; see kubectl berth history", set.Name, number)
		}
		return history[i], nil
	}

	template := podtemplate.Defaulted(&set.Spec.Template)
	if hasPartition(&set.Spec.UpdateStrategy) {
		if stable := stableRevision(&set.Status, history, template); stable != nil {
			return stable, nil
		}
	}
	for _, r := range slices.Backward(history) {
		if !r.Holds(template) {
			return r, nil
		}
	}
	return nil, fmt.Errorf("%s has no earlier revision", set.Name)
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
