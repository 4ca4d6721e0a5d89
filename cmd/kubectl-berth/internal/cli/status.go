package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

const pollEvery = 500 * time.Millisecond

type statusReport struct {
	Name     string                  `json:"name"`
	Replicas int32                   `json:"replicas"`
	Status   v1alpha1.CloneSetStatus `json:"status"`
	Pods     []preview.PodReport     `json:"pods"`
	// progress is empty until the controller has seen the latest spec.
	progress v1alpha1.CloneSetCondition
	counts   podCounts
}

func (s *session) statusCommand() *cobra.Command {
	var watch bool
	var timeout time.Duration
	cmd := s.onSet("status NAME", "Show a rollout, pod by pod", func(ctx context.Context, set *v1alpha1.CloneSet, _ []string) error {
		if watch {
			return s.watchStatus(ctx, set, timeout)
		} else if timeout != 0 {
			return errors.New("--timeout needs --watch")
		}
		observed, err := s.observe(ctx, set)
		if err != nil {
			return err
		}
		return s.printStatus(newStatusReport(observed.snapshot(set)))
	})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false,
		"Follow the rollout. Exit with 0 when it is done or available at its partition, and with 1 if it fails.")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "Give up watching after this long; 0 never does.")
	return cmd
}

func newStatusReport(snapshot preview.Snapshot) *statusReport {
	set := snapshot.Set
	report := &statusReport{
		Name: set.Name, Replicas: ptr.Deref(set.Spec.Replicas, 1), Status: set.Status,
		Pods: preview.Report(snapshot, time.Now()), counts: countPods(&snapshot),
	}
	if c := set.Status.Condition(v1alpha1.CloneSetConditionProgressing); c != nil && set.Status.ObservedGeneration == set.Generation {
		report.progress = *c
	}
	return report
}

// poll calls check until it is done, and names what was waited for if the time runs out.
func poll(ctx context.Context, timeout time.Duration, what string, check wait.ConditionWithContextFunc) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := wait.PollUntilContextCancel(ctx, pollEvery, true, check)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("timed out after %v waiting for %s", timeout, what)
	}
	return err
}

func (s *session) watchStatus(ctx context.Context, first *v1alpha1.CloneSet, timeout time.Duration) error {
	s.following = true
	observed, err := s.observe(ctx, first)
	if err != nil {
		return err
	}
	var shown *statusReport
	movingAt := time.Now()
	return poll(ctx, timeout, "the rollout of "+first.Name, func(ctx context.Context) (bool, error) {
		set, err := s.berth.AppsV1alpha1().CloneSets(first.Namespace).Get(ctx, first.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		if set.UID != first.UID {
			return false, fmt.Errorf("%s was deleted and created again", set.Name)
		}
		report := newStatusReport(observed.snapshot(set))
		if !reflect.DeepEqual(report, shown) {
			if s.output == "" && shown != nil {
				_, _ = fmt.Fprint(s.Out, map[bool]string{true: "\x1b[H\x1b[2J", false: "\n"}[isTerminal(s.Out)])
			}
			if shown = report; s.printStatus(report) != nil {
				return false, errors.New("cannot write the output")
			}
		}
		c := report.progress
		if c.Status != corev1.ConditionFalse {
			movingAt = time.Now()
		} else if time.Since(movingAt) >= patienceWith(set, c.Reason) {
			return false, fmt.Errorf("the rollout failed: %s: %s", c.Reason, c.Message)
		}
		return report.complete()
	})
}

// patienceWith is how long to bear with a False Progressing condition. A controller that sets Stalled has been
// patient already. An earlier one reports a pod that has waited a second for its node, or one refused write.
func patienceWith(set *v1alpha1.CloneSet, reason string) time.Duration {
	mayPass := reason == v1alpha1.ReasonPodStalled || strings.HasPrefix(reason, "Failed")
	if mayPass && set.Status.Condition(v1alpha1.CloneSetConditionStalled) == nil {
		return preview.Patience(&set.Spec)
	}
	return 0
}

func (s *session) printStatus(r *statusReport) error {
	return s.print(r, func(line func(string, ...any)) {
		status := &r.Status
		line("%s %s %d/%d updated and available, %d/%d ready", r.Name, s.bar(status.UpdatedAvailableReplicas, r.Replicas),
			status.UpdatedAvailableReplicas, r.Replicas, status.ReadyReplicas, status.Replicas)
		var reason any = cmp.Or(r.progress.Reason, "Pending")
		if r.progress.Status == corev1.ConditionFalse {
			reason = s.coloured(red, r.progress.Reason)
		}
		line("%s: %s\n", reason, cmp.Or(r.progress.Message, "the controller has not seen this spec yet"))
		line("POD\tREVISION\tNODE\tPHASE\tRESTARTS\tNEXT\tDETAIL")
		for _, pod := range r.Pods {
			line("%s\t%s\t%s\t%s\t%d (%d planned)\t%s\t%s", pod.Name, pod.Revision, cmp.Or(pod.Node, "-"), pod.Phase,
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
