package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const pausedPath = "/spec/updateStrategy/paused"

func (s *session) pauseCommand() *cobra.Command {
	return s.commandOnSet("pause NAME", "Start no more updates", s.pause)
}

func (s *session) pause(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
	patch := patchFor(set)
	patch.Add(pausedPath, true)
	return s.edit(ctx, set, patch, "paused")
}

func (s *session) resumeCommand() *cobra.Command {
	return s.commandOnSet("resume NAME", "Let updates start again", s.resume)
}

// resume removes the field, since one that is absent has no owner to conflict with.
func (s *session) resume(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
	patch := patchFor(set)
	// The Add lets the Remove succeed on a set that was not paused.
	patch.Add(pausedPath, false)
	patch.Remove(pausedPath)
	return s.edit(ctx, set, patch, "resumed")
}
