package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// stdinPath is the --filename that stands for standard input.
const stdinPath = "-"

func (s *session) planCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Say what applying a file would do to its workloads' pods",
		Args:  cobra.NoArgs,
		RunE:  s.connected(func(ctx context.Context, _ []string) error { return s.plan(ctx, path) }),
	}
	cmd.Flags().StringVarP(&path, "filename", "f", "", "The file, or - for standard input.")
	_ = cmd.MarkFlagRequired("filename")
	return cmd
}

func (s *session) plan(ctx context.Context, path string) error {
	documents, passedOver, err := s.readFile(path)
	if err != nil {
		return fmt.Errorf("%s: %w", describePath(path), err)
	}
	reports, err := s.planDocuments(ctx, documents)
	if err != nil {
		return fmt.Errorf("%s: %w", describePath(path), err)
	}
	err = s.print(reports, func(out *textWriter) {
		for _, report := range reports {
			report.describe(out)
		}
	})
	if err != nil {
		return err
	}
	return printText(s.ErrOut, func(out *textWriter) {
		for _, doc := range passedOver {
			out.linef("passed over %s, which has not opted in; a file without CloneSets shows what that would give",
				doc.kind.argument(doc.name))
		}
	})
}

func describePath(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}

func (s *session) planDocuments(ctx context.Context, documents []document) ([]*planReport, error) {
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

func (s *session) readFile(path string) (planned, passedOver []document, err error) {
	if path == stdinPath {
		return readWorkloads(s.In)
	}
	file, err := os.Open(path)
	if err != nil {
		// The outer error only repeats the path.
		return nil, nil, errors.Unwrap(err)
	}
	defer file.Close()
	return readWorkloads(file)
}

// planDocument forecasts the rollout of one workload, and adds it to the total of its file.
func (s *session) planDocument(
	ctx context.Context, doc document, observer *observer, total *forecastLoad,
) (*planReport, error) {
	w, err := s.dryRunApply(ctx, doc)
	if err != nil {
		return nil, err
	}
	if err := w.validate(); err != nil {
		return nil, err
	}
	if err := total.add(w); err != nil {
		return nil, err
	}
	return w.plan(ctx, observer, waveLimit(w))
}
