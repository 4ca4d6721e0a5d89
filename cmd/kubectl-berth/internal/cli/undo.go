package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (s *session) undoCommand() *cobra.Command {
	var number int64
	run := func(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error { return s.undo(ctx, set, number) }
	cmd := s.onSet("undo NAME", "Return the template and all pods to an earlier revision", run)
	cmd.Flags().Int64Var(&number, "to-revision", 0,
		"The revision's number; 0 means the one before or, at a partition, the stable one.")
	return cmd
}

func (s *session) undo(ctx context.Context, set *v1alpha1.CloneSet, number int64) error {
	history, err := s.history(ctx, set)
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

	var notes []string
	strategy := set.Spec.UpdateStrategy
	lifting := hasPartition(&strategy)
	if lifting {
		notes = append(notes, "lifted the partition of "+strategy.Partition.String()+", so that it holds no pod back")
		strategy.Partition = nil
	}
	if held := heldBy(&strategy); held != "" {
		notes = append(notes, "the pods do not return yet: "+held)
	}
	change := func(p *jsonpatch.Patch) {
		p.Add("/spec/template", template)
		if lifting {
			p.Add("/spec/updateStrategy/partition", 0)
		}
	}
	return s.edit(ctx, set, fmt.Sprint("rolled back to revision ", target.Revision), change, notes...)
}

func hasPartition(strategy *v1alpha1.CloneSetUpdateStrategy) bool {
	return strategy.Partition != nil && strings.Trim(strategy.Partition.String(), "0%") != ""
}

func undoTarget(set *v1alpha1.CloneSet, history revision.History, number int64) (*revision.Revision, error) {
	history = slices.DeleteFunc(slices.Clone(history), func(r *revision.Revision) bool { return r.Template == nil })
	if number != 0 {
		i := slices.IndexFunc(history, func(r *revision.Revision) bool { return r.Revision == number })
		if i < 0 {
			return nil, fmt.Errorf("%s has no revision %d; see kubectl berth history", set.Name, number)
		}
		return history[i], nil
	}

	// Undo lifts the partition, and the revision before may be a canary that the partition has kept from most pods:
	// v2 after v1, v2, v3, and also after v1, v2, v1. So at a partition the way back leads to v1.
	template := podtemplate.Defaulted(&set.Spec.Template)
	status := &set.Status
	if hasPartition(&set.Spec.UpdateStrategy) {
		current := history.Named(status.CurrentRevision)
		for _, stable := range []*revision.Revision{history.Named(status.LastAvailableRevision), current} {
			if stable != nil && stable.Holds(template) && !allPodsRun(status, stable) {
				return stable, nil
			}
		}
		if current != nil && !current.Holds(template) {
			return current, nil
		}
	}
	for _, r := range slices.Backward(history) {
		if !r.Holds(template) {
			return r, nil
		}
	}
	return nil, fmt.Errorf("%s has no earlier revision", set.Name)
}

func allPodsRun(status *v1alpha1.CloneSetStatus, r *revision.Revision) bool {
	return status.UpdateRevision == r.Name && status.UpdatedReplicas == status.Replicas
}

// storedTemplate reads the template as it was written. Go's types would turn cpu: 0.5 into 500m.
func (s *session) storedTemplate(ctx context.Context, set *v1alpha1.CloneSet) (json.RawMessage, error) {
	request := s.berth.AppsV1alpha1().RESTClient().Get().Namespace(set.Namespace).Resource("clonesets").Name(set.Name)
	data, err := request.DoRaw(ctx)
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
