package imagelistpulljob

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

// memory is what the controller keeps of a list between syncs.
type memory struct {
	list ownwrites.Latest[*v1alpha1.ImageListPullJob]
	jobs *ownwrites.Ledger[*v1alpha1.ImagePullJob]
}

// pass is one sync of one list.
type pass struct {
	*Controller
	list   *v1alpha1.ImageListPullJob
	memory *memory
	now    time.Time
	wake   timing.Alarm
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	cached, _ := c.lists.ImageListPullJobs(key.Namespace).Get(key.Name)
	if cached == nil || cached.DeletionTimestamp != nil {
		c.memories.Forget(key)
		return 0, nil
	}
	m := c.memories.Of(cached, func() *memory { return &memory{jobs: ownwrites.NewLedger[*v1alpha1.ImagePullJob](c.config.Clock)} })
	p := &pass{Controller: c, list: m.list.Or(cached), memory: m, now: c.config.Clock.Now()}
	err := p.run(ctx)
	if apierrors.IsNotFound(err) {
		err = nil
	}
	if m.jobs.Behind() {
		p.wake.At(p.now.Add(ownwrites.Patience))
	}
	return p.wake.After(p.now), err
}

func (p *pass) run(ctx context.Context) error {
	lists := p.config.Client.AppsV1alpha1().ImageListPullJobs(p.list.Namespace)
	if err := ownwrites.Refresh(ctx, &p.memory.list, &p.list, lists.List, p.now, &p.wake); err != nil {
		return err
	}
	jobs := owner.NewJobs(p.config.Client.AppsV1alpha1().ImagePullJobs(p.list.Namespace), p.memory.jobs)
	if jobstatus.LacksConditions(p.list, &p.list.Status.JobProgress) {
		children, err := jobs.Read(ctx, p.jobs, kind, p.list)
		if err != nil {
			return err
		}
		if err := p.patch(ctx, "/status", withConditions(p.list, children), "status"); err != nil {
			return err
		}
	}
	if p.list.Status.CompletionTime != nil {
		if jobstatus.Expired(p.list, &p.list.Status.JobProgress, &p.list.Spec.CompletionPolicy, p.now, &p.wake) {
			return lists.Delete(ctx, p.list.Name, apiobject.IfUnchanged(p.list))
		}
		return nil
	}

	children, err := jobs.Read(ctx, p.jobs, kind, p.list)
	if err != nil {
		return err
	}
	plan := makePlan(p.list, children, p.now)
	p.wake.At(plan.wake.Earliest())

	actErr := p.act(ctx, jobs, plan)
	if status := plan.statusAfter(p.list, actErr, p.now); !equality.Semantic.DeepEqual(&p.list.Status, &status) {
		err := p.patch(ctx, "/status", status, "status")
		if jobstatus.Unwritable(p.list.Spec.DecodeError, err) {
			p.events.Warning(p.list, v1alpha1.ReasonInvalidSpec, plan.invalid)
			return actErr
		}
		if err != nil {
			return errors.Join(actErr, err)
		}
	}
	if plan.invalid != "" {
		return actErr
	}
	if meta := p.list.ObjectMeta.DeepCopy(); actErr == nil && meta.Labels[appsv1.ControllerRevisionHashLabelKey] != plan.status.TemplateHash {
		metav1.SetMetaDataLabel(meta, appsv1.ControllerRevisionHashLabelKey, plan.status.TemplateHash)
		return p.patch(ctx, "/metadata/labels", meta.Labels)
	}
	return actErr
}

// act stops at the first error, since the next write would meet it too.
func (p *pass) act(ctx context.Context, jobs owner.Jobs, plan plan) error {
	for _, job := range plan.delete {
		if err := jobs.Remove(ctx, job); err != nil {
			return fmt.Errorf("deleting the job for %s: %w", job.Spec.Image, err)
		}
		p.events.Normal(p.list, "Successful delete ImagePullJob", "Deleted ImagePullJob "+job.Name)
	}
	for _, job := range plan.create {
		if _, err := jobs.Create(ctx, job); err != nil {
			return fmt.Errorf("creating the job for %s: %w", job.Spec.Image, err)
		}
		p.events.Normal(p.list, "Successful create ImagePullJob", "Created ImagePullJob "+job.Name)
	}
	return nil
}

func (p *pass) patch(ctx context.Context, path string, value any, subresources ...string) error {
	return p.memory.list.Set(ctx, p.config.Client.AppsV1alpha1().ImageListPullJobs(p.list.Namespace), &p.list, path, value, subresources...)
}
