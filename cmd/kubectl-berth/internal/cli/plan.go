package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func (s *session) planCommand() *cobra.Command {
	var options sourceOptions
	cmd := &cobra.Command{
		Use:   "plan (-f FILE | -f DIR | -k DIR)",
		Short: "Say what applying manifests would do to their workloads' pods",
		Args:  cobra.NoArgs,
		RunE:  s.connected(func(ctx context.Context, _ []string) error { return s.plan(ctx, options) }),
	}
	flags := cmd.Flags()
	flags.FuncP("filename", "f", "A `string` that names a file, a directory, or - for standard input. Repeatable.",
		func(path string) error {
			options.paths = append(options.paths, path)
			return nil
		})
	flags.BoolVarP(&options.recursive, "recursive", "R", false, "Read the directories within a directory too.")
	flags.StringVarP(&options.kustomization, "kustomize", "k", "", "The directory of a kustomization.")
	cmd.MarkFlagsOneRequired("filename", "kustomize")
	cmd.MarkFlagsMutuallyExclusive("filename", "kustomize")
	cmd.MarkFlagsMutuallyExclusive("recursive", "kustomize")
	_ = cmd.MarkFlagDirname("kustomize")
	return cmd
}

func (s *session) plan(ctx context.Context, options sourceOptions) error {
	sources, err := options.sources(s.In)
	if err != nil {
		return err
	}
	f, err := readWorkloads(options.String(), sources)
	if err != nil {
		return err
	}
	reports, err := s.planFile(ctx, f)
	if err != nil {
		return err
	}
	err = s.print(reports, func(out *textWriter) {
		for _, report := range reports {
			report.describe(out)
		}
		if len(reports) == 0 {
			out.linef("no workload follows these ConfigMaps and Secrets, so no pod restarts")
		}
	})
	if err != nil {
		return err
	}
	return printText(s.ErrOut, func(out *textWriter) {
		for _, doc := range f.passedOver {
			out.linef("passed over %s, which has not opted in; a file without CloneSets shows what that would give",
				doc.kind.argument(doc.name))
		}
	})
}

// planFile plans the file's workloads, and then the others that follow its ConfigMaps and Secrets.
func (s *session) planFile(ctx context.Context, f file) ([]*planReport, error) {
	edits, followers, err := s.findConfigEdits(ctx, f.configuration)
	if err != nil {
		return nil, err
	}
	p := &filePlan{
		session:  s,
		observer: s.newObserver(ctx, listOnce),
		edits:    edits,
		policies: f.policies,
		reports:  []*planReport{},
	}
	for _, doc := range f.workloads {
		_, applied, err := s.dryRunApply(ctx, doc)
		if err == nil {
			err = p.add(ctx, workloadOf(applied))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", doc.place, err)
		}
	}
	for _, follower := range followers {
		if p.has(follower) {
			continue
		}
		live, err := s.clientFor(follower.kind, follower.namespace).Get(ctx, follower.name, metav1.GetOptions{})
		if err == nil {
			err = p.add(ctx, workloadOf(live))
		}
		if err != nil {
			return nil, fmt.Errorf("%s, which follows it: %w", follower.kind.argument(follower.name), err)
		}
	}
	return p.reports, nil
}

// forecastInput is what one workload's forecast takes from the file.
type forecastInput struct {
	edits configEdits
	// policy is nil if the workload names none, or a missing one.
	policy   *berthv1alpha1.RolloutPolicySpec
	maxWaves int
}

// filePlan collects the forecasts for one file.
type filePlan struct {
	session  *session
	observer *observer
	edits    configEdits
	policies []document
	total    forecastLoad
	reports  []*planReport
}

func (p *filePlan) add(ctx context.Context, w workload) error {
	if err := w.validate(); err != nil {
		return err
	}
	if err := p.total.add(w); err != nil {
		return err
	}
	policy, err := p.session.policyFor(ctx, w, p.policies)
	if err != nil {
		return err
	}
	report, err := w.plan(ctx, p.observer, forecastInput{edits: p.edits, policy: policy, maxWaves: waveLimit(w)})
	p.reports = append(p.reports, report)
	return err
}

func (p *filePlan) has(f dependent) bool {
	return slices.ContainsFunc(p.reports, func(report *planReport) bool {
		sameKind := cmp.Or(report.Kind, cloneSetKind.Kind) == f.kind.Kind
		return sameKind && report.Namespace == f.namespace && report.Name == f.name
	})
}
