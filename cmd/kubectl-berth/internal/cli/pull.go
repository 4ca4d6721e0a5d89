package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// pullJobTTL leaves a job around long enough to look at.
const pullJobTTL = 600

type pullOptions struct {
	nodes, secrets            []string
	nodeSelector, podSelector string
	parallelism               int32
	always                    bool
	timeout                   time.Duration
}

func (s *session) pullCommand() *cobra.Command {
	var o pullOptions
	cmd := &cobra.Command{
		Use: "pull IMAGE...", Short: "Pull images onto nodes, and wait", Args: cobra.MinimumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: s.connected(func(ctx context.Context, images []string) error { return s.pull(ctx, images, o) }),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.nodes, "nodes", nil, "Node names. Default: all nodes.")
	flags.StringVarP(&o.nodeSelector, "selector", "l", "", "A selector of node labels.")
	flags.StringVar(&o.podSelector, "pod-selector", "", "A selector of this namespace's pods, whose nodes pull.")
	flags.StringSliceVar(&o.secrets, "pull-secret", nil, "Docker config Secrets of this namespace.")
	flags.Int32Var(&o.parallelism, "parallelism", 10, "Nodes that pull an image at once.")
	flags.BoolVar(&o.always, "always", false, "Ask the registry even where a node has the tag.")
	flags.DurationVar(&o.timeout, "timeout", 0, "Give up waiting after this long; 0 never does. The jobs go on.")
	cmd.MarkFlagsMutuallyExclusive("nodes", "selector", "pod-selector")
	return cmd
}

func (o pullOptions) template() (v1alpha1.ImagePullJobTemplate, error) {
	t := v1alpha1.ImagePullJobTemplate{
		PullSecrets: o.secrets, Parallelism: new(intstr.FromInt32(o.parallelism)),
		CompletionPolicy: v1alpha1.CompletionPolicy{TTLSecondsAfterFinished: new(int32(pullJobTTL))},
	}
	if o.always {
		t.ImagePullPolicy = "Always"
	}
	selector, err := parseSelector(o.nodeSelector + o.podSelector)
	switch {
	case err != nil:
		return t, err
	case o.podSelector != "":
		t.PodSelector = &v1alpha1.ImagePullJobPodSelector{LabelSelector: *selector}
	default:
		t.Selector = &v1alpha1.ImagePullJobNodeSelector{Names: o.nodes, LabelSelector: *selector}
	}
	return t, nil
}

var selectorOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals:       metav1.LabelSelectorOpIn,
	selection.DoubleEquals: metav1.LabelSelectorOpIn,
	selection.In:           metav1.LabelSelectorOpIn,
	selection.NotEquals:    metav1.LabelSelectorOpNotIn,
	selection.NotIn:        metav1.LabelSelectorOpNotIn,
	selection.Exists:       metav1.LabelSelectorOpExists,
	selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// parseSelector stands in for metav1.ParseToLabelSelector, which refuses a!=b and reads a=b,a=c as a=c.
func parseSelector(text string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, fmt.Errorf("the selector %q: %w", text, err)
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for _, r := range requirements {
		operator, known := selectorOperators[r.Operator()]
		if !known {
			return nil, fmt.Errorf("the selector %q: a job's selector cannot compare numbers", text)
		}
		values := r.Values().List()
		isEquality := r.Operator() == selection.Equals || r.Operator() == selection.DoubleEquals
		if _, repeated := selector.MatchLabels[r.Key()]; isEquality && !repeated {
			selector.MatchLabels[r.Key()] = values[0]
			continue
		}
		expression := metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: values}
		selector.MatchExpressions = append(selector.MatchExpressions, expression)
	}
	return selector, nil
}

func (s *session) pull(ctx context.Context, images []string, o pullOptions) error {
	template, err := o.template()
	problems := []error{err}
	for _, image := range images {
		_, invalid := imageref.Parse(image)
		problems = append(problems, invalid)
	}
	if err := utilerrors.NewAggregate(problems); err != nil {
		return err
	}
	client, jobs := s.berth.AppsV1alpha1().ImagePullJobs(s.namespace), make([]*v1alpha1.ImagePullJob, len(images))
	for i, image := range images {
		job := &v1alpha1.ImagePullJob{ObjectMeta: metav1.ObjectMeta{GenerateName: "pull-"}, Spec: v1alpha1.ImagePullJobSpec{Image: image, ImagePullJobTemplate: template}}
		if jobs[i], err = client.Create(ctx, job, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	if err := poll(ctx, o.timeout, "the pulls", func(ctx context.Context) (done bool, _ error) {
		done = true
		for i, before := range jobs {
			if before.Status.CompletionTime != nil {
				continue
			}
			job, err := client.Get(ctx, before.Name, metav1.GetOptions{})
			if err != nil {
				return false, err
			}
			if s.output == "" && job.Status.Message != before.Status.Message {
				s.printPullProgress(job)
			}
			job.ManagedFields = nil
			jobs[i], done = job, done && job.Status.CompletionTime != nil
		}
		return done, nil
	}); err != nil {
		return err
	}
	return s.reportPulls(jobs)
}

func (s *session) printPullProgress(job *v1alpha1.ImagePullJob) {
	status := &job.Status
	_ = printText(s.Out, func(line func(string, ...any)) {
		line("%s %s %d/%d nodes, %d failed: %s", job.Spec.Image, s.bar(status.Succeeded, max(status.Desired, 1)),
			status.Succeeded, status.Desired, status.Failed, status.Message)
	})
}

func (s *session) reportPulls(jobs []*v1alpha1.ImagePullJob) error {
	err := s.print(jobs, func(line func(string, ...any)) {
		for _, job := range jobs {
			for _, failure := range job.Status.Errors {
				line("%s\t%s\t%s\t%s", job.Spec.Image, failure.Node, s.coloured(red, string(failure.Reason)), failure.Message)
			}
		}
	})
	problems := []error{err}
	for _, job := range jobs {
		problems = append(problems, pullFailure(job))
	}
	return utilerrors.NewAggregate(problems)
}

// pullFailure is nil if a job that has ended put its image on all its nodes.
func pullFailure(job *v1alpha1.ImagePullJob) error {
	image, status := job.Spec.Image, &job.Status
	failed := meta.FindStatusCondition(status.Conditions, v1alpha1.JobFailed)
	hasFailed := failed != nil && failed.Status == metav1.ConditionTrue
	switch {
	case status.Failed > 0:
		return fmt.Errorf("%s failed on %d of %d nodes; see ImagePullJob %s",
			image, status.Failed, status.Desired, job.Name)
	case hasFailed && failed.Reason != v1alpha1.ReasonNoMatchingNodes:
		return fmt.Errorf("%s failed: %s: %s; see ImagePullJob %s", image, failed.Reason, failed.Message, job.Name)
	case status.Desired == 0:
		return fmt.Errorf("%s was pulled nowhere: no node matches", image)
	default:
		return nil
	}
}
