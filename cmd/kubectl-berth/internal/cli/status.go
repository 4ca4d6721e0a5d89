package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// statusOptions are the flags of status.
type statusOptions struct {
	watch         bool
	timeout       time.Duration
	allNamespaces bool
}

func (s *session) statusCommand() *cobra.Command {
	var options statusOptions
	cmd := &cobra.Command{
		Use:               "status [KIND/NAME]",
		Short:             "Show a rollout, pod by pod, or list all rollouts",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: s.completeWorkload,
		RunE: s.connected(func(ctx context.Context, args []string) error {
			return s.status(ctx, args, options)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&options.watch, "watch", "w", false,
		"Follow the rollout. Exit with 0 when it is done or available at its partition, with 1 if it fails, "+
			"and with 124 at the timeout.")
	flags.DurationVar(&options.timeout, "timeout", 0, "Give up watching after this long; 0 never does.")
	flags.BoolVarP(&options.allNamespaces, "all-namespaces", "A", false, "List the rollouts of all namespaces.")
	return cmd
}

func (o statusOptions) validate(named bool) error {
	switch {
	case o.timeout != 0 && !o.watch:
		return errors.New("--timeout needs --watch")
	case o.watch && !named:
		return errors.New("--watch needs the name of a workload")
	case o.allNamespaces && named:
		return errors.New("--all-namespaces takes no name")
	default:
		return nil
	}
}

func (s *session) status(ctx context.Context, args []string, options statusOptions) error {
	if err := options.validate(len(args) > 0); err != nil {
		return err
	}
	if options.allNamespaces {
		return s.listRollouts(ctx, metav1.NamespaceAll)
	}
	if len(args) == 0 {
		return s.listRollouts(ctx, s.namespace)
	}
	w, err := s.readWorkload(ctx, args[0])
	if err != nil {
		return err
	}
	if options.watch {
		return s.watchStatus(ctx, w, options.timeout)
	}
	return s.showStatus(ctx, w)
}

func (s *session) showStatus(ctx context.Context, w workload) error {
	report, observed, err := s.readStatus(ctx, w)
	if err != nil {
		return err
	}
	report.Problems = s.newDiagnoser(ctx, w.GetNamespace(), listOnce).problemsOf(ctx, report.Pods, observed.pods)
	return s.printStatus(report)
}

func (s *session) readStatus(ctx context.Context, w workload) (*statusReport, *observation, error) {
	observed, err := w.observe(ctx, s.newObserver(ctx, listOnce))
	if err != nil {
		return nil, nil, err
	}
	report, err := w.status(observed)
	return report, observed, err
}

// statusReport is what status prints for one workload.
type statusReport struct {
	// Kind is left out for a CloneSet.
	Kind     string `json:"kind,omitempty"`
	Name     string `json:"name"`
	Replicas int32  `json:"replicas"`
	// Status is a CloneSet's own, or that of another kind's RolloutState.
	Status json.RawMessage     `json:"status"`
	Pods   []preview.PodReport `json:"pods"`
	// Canary is set if the workload names a RolloutPolicy.
	Canary *berthv1alpha1.CanaryStatus `json:"canary,omitempty"`
	// Problems are those of the first few pods that have any.
	Problems []problem `json:"problems,omitempty"`

	title    string
	progress progress
	// patience is how long a watch bears with a progress that has failed.
	patience time.Duration
	complete bool
	// deadEnd says why the rollout will never be complete without an edit, although it has not failed.
	deadEnd string
	// configuration is nil unless the workload follows its own.
	configuration *berthv1alpha1.ConfigurationStatus
	// configProblem says what of that is unavailable, and annotationProblem which annotations cannot be used.
	configProblem, annotationProblem string
}

// progress is a rollout's counts of pods, and its Progressing condition.
type progress struct {
	Desired          int32  `json:"desiredReplicas"`
	Replicas         int32  `json:"replicas"`
	Ready            int32  `json:"readyReplicas"`
	UpdatedAvailable int32  `json:"updatedAvailableReplicas"`
	Reason           string `json:"reason"`
	Message          string `json:"message"`
	// Failed says that the condition is False.
	Failed bool `json:"failed"`
}

// pending stands in for a condition that is missing, or is about an earlier spec.
func (p progress) pending() progress {
	p.Reason = "Pending"
	p.Message = "the controller has not seen this spec yet"
	return p
}

func (s *session) printStatus(report *statusReport) error {
	return s.print(report, s.describeStatus(report))
}

func (s *session) describeStatus(report *statusReport) func(*textWriter) {
	return func(out *textWriter) {
		p := report.progress
		out.linef("%s %s %d/%d updated and available, %d/%d ready", report.title,
			s.progressBar(p.UpdatedAvailable, p.Desired), p.UpdatedAvailable, p.Desired, p.Ready, p.Replicas)
		if c := report.configuration; c != nil {
			out.linef("%d/%d on stale configuration", c.StalePods, p.Replicas)
		}
		for _, warning := range []string{report.configProblem, report.annotationProblem} {
			if warning != "" {
				out.linef("warning: %s", warning)
			}
		}
		if p.Failed {
			out.linef("%s: %s\n", s.coloured(red, p.Reason), p.Message)
		} else {
			out.linef("%s: %s\n", p.Reason, p.Message)
		}

		drawSteps(out, report.Canary, report.title)
		out.linef("POD\tREVISION\tNODE\tPHASE\tRESTARTS\tNEXT\tDETAIL")
		for _, pod := range report.Pods {
			out.linef("%s\t%s\t%s\t%s\t%d (%d planned)\t%s\t%s",
				pod.Name, pod.Revision, cmp.Or(pod.Node, "-"), pod.Phase,
				pod.Restarts, pod.PlannedRestarts, describeNext(pod.Next), pod.Detail)
		}
		for _, p := range report.Problems {
			out.linef("%s", p)
		}
	}
}

func describeNext(route *preview.Route) string {
	switch {
	case route == nil:
		return "-"
	case len(route.Restarts) > 0:
		return "restart " + strings.Join(route.Restarts, ",")
	case route.Resizes:
		return "resize"
	default:
		return route.Method
	}
}
