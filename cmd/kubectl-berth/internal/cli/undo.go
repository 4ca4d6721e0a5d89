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

// The values of --dry-run, as kubectl has them.
const (
	dryRunNone   = "none"
	dryRunClient = "client"
	dryRunServer = "server"
)

// undoOptions are the flags of undo.
type undoOptions struct {
	number int64
	dryRun string
}

func (s *session) undoCommand() *cobra.Command {
	var options undoOptions
	run := func(ctx context.Context, w workload, _ []string) error { return s.undo(ctx, w, options) }
	cmd := s.commandOnWorkload("undo KIND/NAME", "Return the template and all pods to an earlier revision", run)
	flags := cmd.Flags()
	flags.Int64Var(&options.number, "to-revision", 0,
		"The revision's number; 0 means the one before or, at a partition, a step or a pause, the stable one.")
	flags.StringVar(&options.dryRun, "dry-run", dryRunNone,
		"Show the change, and store nothing. With server the API server checks it, and with client not.")
	flags.Lookup("dry-run").NoOptDefVal = dryRunServer
	_ = cmd.RegisterFlagCompletionFunc("to-revision", s.completing(s.revisionNumbers))
	return cmd
}

func (s *session) undo(ctx context.Context, w workload, options undoOptions) error {
	if !slices.Contains([]string{dryRunNone, dryRunClient, dryRunServer}, options.dryRun) {
		return fmt.Errorf("--dry-run is %q, not none, client or server", options.dryRun)
	}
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
	target, err := h.undoTarget(options.number)
	if err != nil {
		return fmt.Errorf("%s %w", nameOfWorkload(w), err)
	}
	e, err := w.rollBack(ctx, s, target)
	if err != nil {
		return err
	}
	if options.dryRun == dryRunNone {
		return s.apply(ctx, w, e)
	}
	diff, err := diffTemplates(h.present(), templateOfRevision(target))
	if err != nil {
		return err
	}
	e.notes = append(e.notes, diff...)
	return s.rehearse(ctx, w, e, options.dryRun == dryRunServer)
}

// undoTarget returns the revision of that number or, for 0, the one to go back to. Its error lacks the subject.
func (h *history) undoTarget(number int64) (*revision.Revision, error) {
	if number != 0 {
		return h.numbered(number)
	}
	if h.stable != nil {
		return h.stable, nil
	}
	for _, r := range slices.Backward(decodable(h.revisions)) {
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
