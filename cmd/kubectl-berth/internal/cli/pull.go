package cli

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// pullJobTTLSeconds leaves a job that has ended around long enough to look at.
const pullJobTTLSeconds = 600

// pullOptions are the flags of pull.
type pullOptions struct {
	// At most one of nodes, nodeSelector and podSelector is set.
	nodes        []string
	nodeSelector string
	podSelector  string

	secrets     []string
	parallelism int32
	always      bool
	timeout     time.Duration
}

func (s *session) pullCommand() *cobra.Command {
	var options pullOptions
	cmd := &cobra.Command{
		Use:               "pull IMAGE...",
		Short:             "Pull images onto nodes, and wait",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: s.connected(func(ctx context.Context, images []string) error {
			return s.pull(ctx, images, options)
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&options.nodes, "nodes", nil, "Node names. Default: all nodes.")
	flags.StringVarP(&options.nodeSelector, "selector", "l", "", "A selector of node labels.")
	flags.StringVar(&options.podSelector, "pod-selector", "", "A selector of this namespace's pods, whose nodes pull.")
	flags.StringSliceVar(&options.secrets, "pull-secret", nil, "Docker config Secrets of this namespace.")
	flags.Int32Var(&options.parallelism, "parallelism", 10, "Nodes that pull an image at once.")
	flags.BoolVar(&options.always, "always", false, "Ask the registry even where a node has the tag.")
	flags.DurationVar(&options.timeout, "timeout", 0, "Give up waiting after this long; 0 never does. The jobs go on.")
	_ = cmd.RegisterFlagCompletionFunc("nodes", s.completing(s.nodeNames))
	cmd.MarkFlagsMutuallyExclusive("nodes", "selector", "pod-selector")
	return cmd
}

func (s *session) pull(ctx context.Context, images []string, options pullOptions) error {
	jobs, err := options.jobsFor(images)
	if err != nil {
		return err
	}
	client := s.berth.AppsV1alpha1().ImagePullJobs(s.namespace)
	for i, job := range jobs {
		jobs[i], err = client.Create(ctx, job, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	err = withTimeout(ctx, options.timeout, "the pulls", func(ctx context.Context) error {
		return s.awaitPulls(ctx, jobs)
	})
	if err != nil {
		return err
	}
	return s.reportPulls(jobs)
}

// jobsFor returns a job for each image, or else all that is wrong with the flags and the images.
func (o pullOptions) jobsFor(images []string) ([]*v1alpha1.ImagePullJob, error) {
	template, err := o.template()
	problems := []error{err}
	var jobs []*v1alpha1.ImagePullJob
	for _, image := range images {
		_, err := imageref.Parse(image)
		problems = append(problems, err)
		jobs = append(jobs, &v1alpha1.ImagePullJob{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "pull-"},
			Spec: v1alpha1.ImagePullJobSpec{
				Image:                image,
				ImagePullJobTemplate: template,
			},
		})
	}
	if err := utilerrors.NewAggregate(problems); err != nil {
		return nil, err
	}
	return jobs, nil
}

func (o pullOptions) template() (v1alpha1.ImagePullJobTemplate, error) {
	selector, err := parseSelector(cmp.Or(o.nodeSelector, o.podSelector))
	if err != nil {
		return v1alpha1.ImagePullJobTemplate{}, err
	}
	template := v1alpha1.ImagePullJobTemplate{
		PullSecrets:      o.secrets,
		Parallelism:      new(intstr.FromInt32(o.parallelism)),
		CompletionPolicy: v1alpha1.CompletionPolicy{TTLSecondsAfterFinished: new(int32(pullJobTTLSeconds))},
	}
	if o.always {
		template.ImagePullPolicy = "Always"
	}
	if o.podSelector != "" {
		template.PodSelector = &v1alpha1.ImagePullJobPodSelector{LabelSelector: *selector}
	} else {
		template.Selector = &v1alpha1.ImagePullJobNodeSelector{
			Names:         o.nodes,
			LabelSelector: *selector,
		}
	}
	return template, nil
}

// awaitPulls shows the jobs' progress until all have ended, and replaces each with its latest version.
func (s *session) awaitPulls(ctx context.Context, jobs []*v1alpha1.ImagePullJob) error {
	client := s.berth.AppsV1alpha1().ImagePullJobs(s.namespace)
	// printing keeps the lines of two jobs from mixing.
	var printing sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for i, created := range jobs {
		handle := func(job *v1alpha1.ImagePullJob) (done bool) {
			printing.Lock()
			defer printing.Unlock()
			if s.output == formatText && job.Status.Message != jobs[i].Status.Message {
				s.printPullProgress(job)
			}
			jobs[i] = job
			return job.Status.CompletionTime != nil
		}
		group.Go(func() error { return follow(ctx, client, created.Name, handle) })
	}
	return group.Wait()
}

func (s *session) printPullProgress(job *v1alpha1.ImagePullJob) {
	status := &job.Status
	bar := s.progressBar(status.Succeeded, max(status.Desired, 1))
	_ = printText(s.Out, func(out *textWriter) {
		out.linef("%s %s %d/%d nodes, %d failed: %s",
			job.Spec.Image, bar, status.Succeeded, status.Desired, status.Failed, status.Message)
	})
}

// reportPulls prints the errors of jobs that have ended, and fails unless all have succeeded.
func (s *session) reportPulls(jobs []*v1alpha1.ImagePullJob) error {
	for _, job := range jobs {
		job.ManagedFields = nil
	}
	err := s.print(jobs, func(out *textWriter) {
		for _, job := range jobs {
			for _, failure := range job.Status.Errors {
				reason := s.coloured(red, string(failure.Reason))
				out.linef("%s\t%s\t%s\t%s", job.Spec.Image, failure.Node, reason, failure.Message)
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
	image := job.Spec.Image
	status := &job.Status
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
