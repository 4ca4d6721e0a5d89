package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (s *session) pauseCommand() *cobra.Command {
	return s.commandOnWorkload("pause KIND/NAME", "Start no more updates", s.pause)
}

func (s *session) pause(ctx context.Context, w workload, _ []string) error {
	e, err := w.pause()
	if err != nil {
		return err
	}
	return s.apply(ctx, w, e)
}

func (s *session) resumeCommand() *cobra.Command {
	return s.commandOnWorkload("resume KIND/NAME", "Let updates start again", s.resume)
}

func (s *session) resume(ctx context.Context, w workload, _ []string) error {
	return s.apply(ctx, w, w.resume())
}
