package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// stdinPath is the --filename that stands for standard input.
const stdinPath = "-"

func (s *session) planCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Say what applying a file would do to its CloneSets' pods",
		Args:  cobra.NoArgs,
		RunE:  s.connected(func(ctx context.Context, _ []string) error { return s.plan(ctx, path) }),
	}
	cmd.Flags().StringVarP(&path, "filename", "f", "", "The file, or - for standard input.")
	_ = cmd.MarkFlagRequired("filename")
	return cmd
}

func (s *session) plan(ctx context.Context, path string) error {
	reports, err := s.planFile(ctx, path)
	if err != nil {
		return fmt.Errorf("%s: %w", describePath(path), err)
	}
	return s.print(reports, func(out *textWriter) {
		for _, report := range reports {
			report.describe(out)
		}
	})
}

func describePath(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}

func (s *session) planFile(ctx context.Context, path string) ([]*planReport, error) {
	documents, err := s.readFile(path)
	if err != nil {
		return nil, err
	}
	observer := s.newObserver(ctx, listOnce)
	var total forecastLoad
	var reports []*planReport
	for _, doc := range documents {
		report, err := s.planDocument(ctx, doc, observer, &total)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", doc.place, err)
		}
		reports = append(reports, report)
	}
	return reports, nil
}

func (s *session) readFile(path string) ([]document, error) {
	if path == stdinPath {
		return readCloneSets(s.In)
	}
	file, err := os.Open(path)
	if err != nil {
		// The outer error only repeats the path.
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return readCloneSets(file)
}

// planDocument forecasts the rollout of one CloneSet, and adds it to the total of its file.
func (s *session) planDocument(
	ctx context.Context, doc document, observer *observer, total *forecastLoad,
) (*planReport, error) {
	set, err := s.dryRunApply(ctx, doc)
	if err != nil {
		return nil, err
	}
	if err := preview.Validate(&set.Spec); err != nil {
		return nil, err
	}
	if err := total.add(set); err != nil {
		return nil, err
	}
	observed, err := observer.observe(ctx, set)
	if err != nil {
		return nil, err
	}
	rollout, err := preview.Forecast(ctx, s.kube.CoreV1(), observed.snapshot(set), waveLimit(set))
	if err != nil {
		return nil, err
	}
	return newPlanReport(set, rollout), nil
}
