package imagelistpulljob

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthclient "github.com/berth-project/berth/pkg/client/clientset/versioned/typed/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

// memory is what the controller keeps of a list between syncs.
type memory struct {
	list ownwrites.Latest[*v1alpha1.ImageListPullJob]
	jobs *ownwrites.Ledger[*v1alpha1.ImagePullJob]
}

func (c *Controller) newMemory() *memory {
	return &memory{jobs: ownwrites.NewLedger[*v1alpha1.ImagePullJob](c.config.Clock)}
}

// pass is one sync of one list.
type pass struct {
	*Controller
	// list is replaced by the result of each write to it.
	list   *v1alpha1.ImageListPullJob
	memory *memory
	now    time.Time
	alarm  timing.Alarm

	listClient berthclient.ImageListPullJobInterface
	jobClient  owner.Jobs
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	// A lister's only error is that it has no such object.
	cached, _ := c.lists.ImageListPullJobs(key.Namespace).Get(key.Name)
	if cached == nil || cached.DeletionTimestamp != nil {
		c.memories.Forget(key)
		return 0, nil
	}

	p := c.newPass(cached)
	err := p.run(ctx)
	if p.memory.jobs.Behind() {
		p.alarm.At(p.now.Add(ownwrites.Patience))
	}
	return p.alarm.After(p.now), apierror.IgnoreNotFound(err)
}

func (c *Controller) newPass(cached *v1alpha1.ImageListPullJob) *pass {
	memory := c.memories.Of(cached, c.newMemory)
	api := c.config.Client.AppsV1alpha1()
	return &pass{
		Controller: c,
		list:       memory.list.Or(cached),
		memory:     memory,
		now:        c.config.Clock.Now(),
		listClient: api.ImageListPullJobs(cached.Namespace),
		jobClient:  owner.NewJobs(api.ImagePullJobs(cached.Namespace), memory.jobs),
	}
}

func (p *pass) run(ctx context.Context) error {
	if err := ownwrites.Refresh(ctx, &p.memory.list, &p.list, p.listClient.List, p.now, &p.alarm); err != nil {
		return err
	}
	if err := p.addMissingConditions(ctx); err != nil {
		return err
	}
	if p.list.Status.CompletionTime != nil {
		return p.deleteAfterTTL(ctx)
	}
	return p.advance(ctx)
}

// advance takes an unfinished list one step further.
func (p *pass) advance(ctx context.Context) error {
	jobs, err := p.observe(ctx)
	if err != nil {
		return err
	}

	plan := makePlan(p.list, jobs, p.now)
	p.alarm.At(plan.wakeAt)

	// The garbage collector may be why the jobs are missing.
	if len(plan.create) > 0 {
		if err := owner.ConfirmStays(ctx, p.listClient.List, p.list); err != nil {
			return err
		}
	}
	actErr := p.act(ctx, plan)
	if err := p.updateStatus(ctx, plan, actErr); err != nil {
		return errors.Join(actErr, err)
	}
	if actErr != nil || plan.invalid != "" {
		return actErr
	}
	return p.updateHashLabel(ctx, plan.status.TemplateHash)
}

// observe returns the list's jobs, with the controller's own writes in them.
func (p *pass) observe(ctx context.Context) ([]*v1alpha1.ImagePullJob, error) {
	return p.jobClient.Read(ctx, p.jobs, apiobject.ImageListPullJob, p.list)
}

// act stops at the first error, since the next write would meet it too.
func (p *pass) act(ctx context.Context, plan plan) error {
	for _, job := range plan.delete {
		if err := p.jobClient.Remove(ctx, job); err != nil {
			return fmt.Errorf("deleting the job for %s: %w", job.Spec.Image, err)
		}
		p.events.Normal(p.list, "Successful delete ImagePullJob", "Deleted ImagePullJob "+job.Name)
	}
	for _, job := range plan.annotate {
		patch := jsonpatch.For(job).AtVersion(job.ResourceVersion).Add("/metadata/annotations", job.Annotations)
		if _, err := jsonpatch.Send(ctx, p.jobClient, patch); err != nil {
			return fmt.Errorf("passing the options on to the job for %s: %w", job.Spec.Image, err)
		}
	}
	for _, job := range plan.create {
		if _, err := p.jobClient.Create(ctx, job); err != nil {
			return fmt.Errorf("creating the job for %s: %w", job.Spec.Image, err)
		}
		p.events.Normal(p.list, "Successful create ImagePullJob", "Created ImagePullJob "+job.Name)
	}
	return nil
}

// updateStatus falls back on an event for a list whose spec makes the API server refuse every write.
func (p *pass) updateStatus(ctx context.Context, plan plan, actErr error) error {
	status := plan.statusAfter(p.list, actErr, p.now)
	if equality.Semantic.DeepEqual(&p.list.Status, &status) {
		return nil
	}
	err := p.writeStatus(ctx, status)
	if jobstatus.Unwritable(p.list.Spec.DecodeError, err) {
		p.events.Warning(p.list, v1alpha1.ReasonInvalidSpec, plan.invalid)
		return nil
	}
	return err
}

func (p *pass) writeStatus(ctx context.Context, status v1alpha1.ImageListPullJobStatus) error {
	return p.memory.list.Set(ctx, p.listClient, &p.list, "/status", status, "status")
}

// updateHashLabel gives the list the label that its current jobs have.
func (p *pass) updateHashLabel(ctx context.Context, templateHash string) error {
	if p.list.Labels[appsv1.ControllerRevisionHashLabelKey] == templateHash {
		return nil
	}
	metadata := p.list.ObjectMeta.DeepCopy()
	metav1.SetMetaDataLabel(metadata, appsv1.ControllerRevisionHashLabelKey, templateHash)
	return p.memory.list.Set(ctx, p.listClient, &p.list, "/metadata/labels", metadata.Labels)
}

// addMissingConditions completes the status of a list that ended under OpenKruise.
func (p *pass) addMissingConditions(ctx context.Context) error {
	if !jobstatus.LacksConditions(p.list, &p.list.Status.JobProgress) {
		return nil
	}
	jobs, err := p.observe(ctx)
	if err != nil {
		return err
	}
	return p.writeStatus(ctx, withConditions(p.list, jobs))
}

func (p *pass) deleteAfterTTL(ctx context.Context) error {
	expiresAt, expires := jobstatus.ExpiresAt(p.list, &p.list.Status.JobProgress, &p.list.Spec.CompletionPolicy)
	if !expires || p.alarm.WaitUntil(expiresAt, p.now) {
		return nil
	}
	return p.listClient.Delete(ctx, p.list.Name, apiobject.IfUnchanged(p.list))
}
