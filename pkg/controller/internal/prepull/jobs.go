package prepull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// goWithoutPullsFor is how long a rollout does without pulling first after a job was refused.
const goWithoutPullsFor = time.Minute

// Memory is what is kept of one workload's job writes between syncs. The zero value is ready to use.
type Memory struct {
	refusals apierror.Refusals
	// failingSince is zero unless the last write failed.
	failingSince time.Time
	noPullsUntil time.Time
}

// Jobs reads and writes one workload's ImagePullJobs, in one sync.
type Jobs struct {
	Workload events.Object
	// Template is the spec of the workload's pods, which names their Terms.
	Template *corev1.PodSpec
	Memory   *Memory
	Caches   *Caches

	Client     owner.Jobs
	KubeClient kubernetes.Interface
	Events     events.Recorder
	Clock      clock.PassiveClock
}

// Observe returns what is known of the workload's pulls. It writes nothing.
func (j Jobs) Observe(ctx context.Context) (*rollout.Pulls, error) {
	jobs, err := j.Client.Read(ctx, j.Caches.jobs, j.Caches.kind, j.Workload)
	if err != nil {
		return nil, err
	}
	nodes := nodeView{caches: j.Caches, seen: map[string]seenNode{}}
	return &rollout.Pulls{
		Jobs:      jobs,
		Node:      nodes.get,
		NodeNames: nodes.names,
		Refused:   j.goesWithoutPulls(),
		RetryAt:   j.Memory.noPullsUntil,
	}, nil
}

// Apply tries every write, whether or not an earlier one has failed.
func (j Jobs) Apply(ctx context.Context, changes rollout.PullJobs) error {
	var terms Terms
	var err error
	if len(changes.Create) > 0 {
		terms, err = ReadTerms(ctx, j.KubeClient, j.Workload.GetNamespace(), j.Template)
		if err != nil {
			// A read that fails does not show that jobs cannot be stored, so the rollout keeps waiting for its pulls.
			return err
		}
	}
	for _, job := range changes.Delete {
		err = errors.Join(err, j.Client.Remove(ctx, job))
	}
	for _, job := range changes.Widen {
		err = errors.Join(err, j.widen(ctx, job))
	}
	for _, job := range changes.Create {
		err = errors.Join(err, j.create(ctx, job, terms))
	}
	j.noteOutcome(err)
	return err
}

func (j Jobs) widen(ctx context.Context, job *v1alpha1.ImagePullJob) error {
	patch := jsonpatch.For(job).
		Add("/spec/selector", job.Spec.Selector).
		Add("/spec/parallelism", job.Spec.Parallelism)
	_, err := jsonpatch.Send(ctx, j.Client, patch)
	if apierror.OutcomeUnknown(err) {
		j.Client.Ledger.Doubt()
	}
	return err
}

func (j Jobs) create(ctx context.Context, job *v1alpha1.ImagePullJob, terms Terms) error {
	if orphan := j.orphanInTheWay(job); orphan != nil {
		return j.removeOrphan(ctx, orphan)
	}
	terms.AddTo(&job.Spec.ImagePullJobTemplate)

	_, err := j.Client.Create(ctx, job)
	refused := j.Memory.refusals.Final(err, j.Clock.Now())
	if err == nil {
		message := fmt.Sprintf("Created ImagePullJob %s to pull %s ahead of the rollout", job.Name, job.Spec.Image)
		j.Events.Normal(j.Workload, "CreatedImagePullJob", message)
	} else if refused {
		j.goWithoutPulls(err)
	}
	return err
}

// orphanInTheWay returns the job that a predecessor of the workload has left under this one's name, or nil. That
// happens after kubectl delete --cascade=orphan, or a restore that drops owner references.
func (j Jobs) orphanInTheWay(job *v1alpha1.ImagePullJob) *v1alpha1.ImagePullJob {
	stored, err := j.Caches.jobLister.ImagePullJobs(j.Workload.GetNamespace()).Get(job.Name)
	if err != nil || !owner.IsOrphan(stored, revision.HashLabel) || stored.DeletionTimestamp != nil {
		return nil
	}
	return stored
}

// removeOrphan returns a conflict once it has succeeded, so that another sync creates the job.
func (j Jobs) removeOrphan(ctx context.Context, orphan *v1alpha1.ImagePullJob) error {
	if err := j.Client.Remove(ctx, orphan); err != nil {
		return err
	}
	return apierrors.NewConflict(v1alpha1.Resource("imagepulljobs"), orphan.Name, errors.New("an orphan had the name"))
}

// noteOutcome lets the rollout go on once writes have kept failing, as they do while a webhook is down.
func (j Jobs) noteOutcome(err error) {
	if j.goesWithoutPulls() {
		return
	}
	if err == nil {
		j.Memory.failingSince = time.Time{}
		return
	}
	now := j.Clock.Now()
	j.Memory.failingSince = cmp.Or(j.Memory.failingSince, now)
	if now.Sub(j.Memory.failingSince) >= pulltask.AcknowledgeWithin {
		j.goWithoutPulls(err)
	}
}

func (j Jobs) goesWithoutPulls() bool { return j.Clock.Now().Before(j.Memory.noPullsUntil) }

func (j Jobs) goWithoutPulls(cause error) {
	j.Memory.noPullsUntil = j.Clock.Now().Add(goWithoutPullsFor)
	message := "The rollout goes on without pulling first: " + cause.Error()
	j.Events.Warning(j.Workload, "FailedCreateImagePullJob", message)
}
