// Package cli is kubectl berth. Each command has a file of its own, and New lists them all.
package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-project/berth/internal/process/version"
)

// New returns the root command.
func New(streams genericiooptions.IOStreams) *cobra.Command {
	s := &session{
		IOStreams: streams,
		flags:     genericclioptions.NewConfigFlags(true),
	}
	root := &cobra.Command{
		Use:   "kubectl-berth",
		Short: "Drive and watch rollouts and image pulls",
		Long: "Drive and watch rollouts and image pulls.\n\n" +
			"KIND is " + allKinds + ", spelled as for kubectl. A bare NAME is a CloneSet.",
		Version:      version.String(),
		SilenceUsage: true,
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl berth"},
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetErrPrefix("error:")

	s.flags.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringVarP(&s.output, "output", "o", formatText, "json or yaml instead of text.")
	formats := cobra.FixedCompletions([]string{formatJSON, formatYAML}, cobra.ShellCompDirectiveNoFileComp)
	_ = root.RegisterFlagCompletionFunc("output", formats)

	set := &cobra.Command{
		Use:   "set",
		Short: "Change a workload's template",
	}
	set.AddCommand(s.setImageCommand())
	root.AddCommand(
		s.statusCommand(),
		s.planCommand(),
		s.historyCommand(),
		s.undoCommand(),
		s.pauseCommand(),
		s.resumeCommand(),
		s.promoteCommand(),
		s.abortCommand(),
		s.retryCommand(),
		s.restartCommand(),
		set,
		s.pullCommand(),
		s.imagesCommand(),
	)
	return root
}

// ExitCode is 124 if --timeout ran out, as for timeout(1), and 1 for any other error.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errTimedOut):
		return 124
	default:
		return 1
	}
}
