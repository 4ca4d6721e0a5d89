package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth-project/berth/internal/pod/revision"
)

func (s *session) undoCommand() *cobra.Command {
	var number int64
	run := func(ctx context.Context, w workload, _ []string) error { return s.undo(ctx, w, number) }
	cmd := s.commandOnWorkload("undo KIND/NAME", "Return the template and all pods to an earlier revision", run)
	cmd.Flags().Int64Var(&number, "to-revision", 0,
		"The revision's number; 0 means the one before or, at a partition, a step or a pause, the stable one.")
	return cmd
}

func (s *session) undo(ctx context.Context, w workload, number int64) error {
	h, err := w.history(ctx, s)
	if err != nil {
		return err
	}
	stable, err := s.stableRevisionOfSteps(ctx, w)
	if err != nil {
		return err
	}
	if stable != "" {
		h.stable = cmp.Or(decodable(h.revisions).Named(stable), h.stable)
	}
	target, err := h.undoTarget(number)
	if err != nil {
		return fmt.Errorf("%s %w", nameOfWorkload(w), err)
	}
	e, err := w.rollBack(ctx, s, target)
	if err != nil {
		return err
	}
	return s.apply(ctx, w, e)
}

// undoTarget returns the revision of that number or, for 0, the one to go back to. Its error lacks the subject.
func (h *history) undoTarget(number int64) (*revision.Revision, error) {
	revisions := decodable(h.revisions)
	if number != 0 {
		i := slices.IndexFunc(revisions, func(r *revision.Revision) bool { return r.Revision == number })
		if i < 0 {
			return nil, fmt.Errorf("has no revision %d; see kubectl berth history", number)
		}
		return revisions[i], nil
	}
	if h.stable != nil {
		return h.stable, nil
	}
	for _, r := range slices.Backward(revisions) {
		if !r.Holds(h.template) {
			return r, nil
		}
	}
	return nil, errors.New("has no earlier revision")
}

func decodable(revisions revision.History) revision.History {
	return slices.DeleteFunc(slices.Clone(revisions), func(r *revision.Revision) bool { return r.Template == nil })
}

func rolledBackTo(r *revision.Revision) string {
	return fmt.Sprint("rolled back to revision ", r.Revision)
}

// podsStayNotes tells why the pods do not follow the template, if there is a cause.
func podsStayNotes(cause string) []string {
	if cause == "" {
		return nil
	}
	return []string{"the pods do not return yet: " + cause}
}
