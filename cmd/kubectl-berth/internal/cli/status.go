package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

func (s *session) statusCommand() *cobra.Command {
	var watch bool
	var timeout time.Duration
	run := func(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
		if watch {
			return s.watchStatus(ctx, set, timeout)
		}
		if timeout != 0 {
			return errors.New("--timeout needs --watch")
		}
		return s.status(ctx, set)
	}
	cmd := s.commandOnSet("status NAME", "Show a rollout, pod by pod", run)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false,
		"Follow the rollout. Exit with 0 when it is done or available at its partition, and with 1 if it fails.")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "Give up watching after this long; 0 never does.")
	return cmd
}

func (s *session) status(ctx context.Context, set *v1alpha1.CloneSet) error {
	observed, err := s.newObserver(ctx, listOnce).observe(ctx, set)
	if err != nil {
		return err
	}
	return s.printStatus(newStatusReport(observed.snapshot(set)))
}

// statusReport is what status prints.
type statusReport struct {
	Name     string                  `json:"name"`
	Replicas int32                   `json:"replicas"`
	Status   v1alpha1.CloneSetStatus `json:"status"`
	Pods     []preview.PodReport     `json:"pods"`

	// progressing is the condition of that type. It is empty until the controller has seen the latest spec.
	progressing v1alpha1.CloneSetCondition
	counts      podCounts
}

func newStatusReport(snapshot preview.Snapshot) *statusReport {
	set := snapshot.Set
	report := &statusReport{
		Name:     set.Name,
		Replicas: ptr.Deref(set.Spec.Replicas, 1),
		Status:   set.Status,
		Pods:     preview.Report(snapshot),
		counts:   countPods(snapshot),
	}
	progressing := set.Status.Condition(v1alpha1.CloneSetConditionProgressing)
	if progressing != nil && set.Status.ObservedGeneration == set.Generation {
		report.progressing = *progressing
	}
	return report
}

func (s *session) printStatus(report *statusReport) error {
	return s.print(report, func(out *textWriter) {
		status := &report.Status
		out.linef("%s %s %d/%d updated and available, %d/%d ready",
			report.Name, s.progressBar(status.UpdatedAvailableReplicas, report.Replicas),
			status.UpdatedAvailableReplicas, report.Replicas, status.ReadyReplicas, status.Replicas)

		message := cmp.Or(report.progressing.Message, "the controller has not seen this spec yet")
		if report.progressing.Status == corev1.ConditionFalse {
			out.linef("%s: %s\n", s.coloured(red, report.progressing.Reason), message)
		} else {
			out.linef("%s: %s\n", cmp.Or(report.progressing.Reason, "Pending"), message)
		}

		out.linef("POD\tREVISION\tNODE\tPHASE\tRESTARTS\tNEXT\tDETAIL")
		for _, pod := range report.Pods {
			out.linef("%s\t%s\t%s\t%s\t%d (%d planned)\t%s\t%s",
				pod.Name, pod.Revision, cmp.Or(pod.Node, "-"), pod.Phase,
				pod.Restarts, pod.PlannedRestarts, describeNext(pod.Next), pod.Detail)
		}
	})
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
