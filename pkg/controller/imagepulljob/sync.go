package imagepulljob

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthclient "github.com/berth-project/berth/pkg/client/clientset/versioned/typed/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

// restPerNode spaces a job's syncs, each of which reads every node.
const restPerNode = 40 * time.Microsecond

// memory is what the controller keeps of a job between syncs.
type memory struct {
	uid     types.UID
	job     ownwrites.Latest[*v1alpha1.ImagePullJob]
	secrets secretState
	// copiesFailingSince is zero unless the last attempt to bring the copies up to date failed.
	copiesFailingSince time.Time

	syncs  pace.Syncs
	status pace.Ticket
	// silentAt maps a node to the version at which the API server confirmed that it has not answered.
	silentAt map[string]string
}

// pass is one sync of one job.
type pass struct {
	*Controller
	key cache.ObjectName
	// job is replaced by the result of each write to it.
	job       *v1alpha1.ImagePullJob
	jobClient berthclient.ImagePullJobInterface
	memory    *memory
	now       time.Time
	alarm     timing.Alarm
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	if key == sweepKey {
		return 0, c.copies.Prune(ctx, c.usesSecret)
	}

	// A lister's only error is that it has no such object.
	cached, _ := c.jobs.ImagePullJobs(key.Namespace).Get(key.Name)
	c.forgetIfGone(key, cached)
	if cached == nil {
		return 0, nil
	}

	p := c.newPass(key, cached)
	err := p.run(ctx)
	return p.alarm.After(p.now), apierror.IgnoreNotFound(err)
}

func (c *Controller) newPass(key cache.ObjectName, cached *v1alpha1.ImagePullJob) *pass {
	m := c.memories.Of(cached, func() *memory {
		return &memory{uid: cached.UID, silentAt: map[string]string{}}
	})
	return &pass{
		Controller: c,
		key:        key,
		job:        m.job.Or(cached),
		jobClient:  c.config.Client.AppsV1alpha1().ImagePullJobs(key.Namespace),
		memory:     m,
		now:        c.config.Clock.Now(),
	}
}

func (p *pass) run(ctx context.Context) error {
	if unfinished(p.job) {
		if err := p.advance(ctx); err != nil {
			return err
		}
	}
	if unfinished(p.job) {
		return nil
	}
	// The job is being deleted or has ended, perhaps with the status that advance wrote.
	return p.cleanUp(ctx)
}

// unfinished reports whether a job exists, and has neither ended nor been deleted.
func unfinished(job *v1alpha1.ImagePullJob) bool {
	return job != nil && job.DeletionTimestamp == nil && job.Status.CompletionTime == nil
}

// advance takes an unfinished job one step further.
func (p *pass) advance(ctx context.Context) error {
	if wait := p.memory.syncs.Wait(p.job.Generation, p.now); wait > 0 {
		p.alarm.At(p.now.Add(wait))
		return loop.ErrLater
	}

	spec, err := p.resolveSpec()
	if err != nil {
		return err
	}
	if spec.invalid == "" {
		if err := p.ensureSecretCopies(ctx); err != nil {
			return err
		}
	}
	status, err := p.askNodes(ctx, spec)
	if err != nil {
		return err
	}
	return p.updateStatus(ctx, status, spec.invalid)
}

// askNodes observes, plans and acts, all in one turn at the job's registry.
func (p *pass) askNodes(ctx context.Context, spec resolvedSpec) (v1alpha1.ImagePullJobStatus, error) {
	turn := p.lines.begin(p.key, spec.registry, p.now)
	defer turn.end()

	s, err := p.observe(spec, turn.line)
	if err != nil {
		return v1alpha1.ImagePullJobStatus{}, err
	}
	p.delayNextSync(len(s.targets))

	plan := makePlan(s, p.now)
	p.alarm.At(plan.wakeAt)

	if err := p.act(ctx, plan); err != nil {
		return v1alpha1.ImagePullJobStatus{}, err
	}
	turn.record(plan.grant)
	return plan.status, nil
}

// delayNextSync has the job rest in proportion to the nodes that it has read, behind the other jobs that rest.
func (p *pass) delayNextSync(nodes int) {
	rest := p.turns.Take(p.now, time.Duration(nodes)*restPerNode)
	p.memory.syncs.Rest(p.job.Generation, p.now, rest)
}

// act hands the job's requests to the NodeImage controller, which writes them.
func (p *pass) act(ctx context.Context, plan plan) error {
	if err := p.confirmSilence(ctx, plan.silent); err != nil {
		return err
	}
	p.config.Requests.Post(p.job.UID, plan.requests)
	for _, job := range plan.grant.wake {
		p.queue.Add(job)
	}
	return nil
}

// confirmSilence keeps a lagging cache from freeing the slot of a node that has answered.
func (p *pass) confirmSilence(ctx context.Context, silent []*v1alpha1.NodeImage) error {
	for _, cached := range silent {
		if p.memory.silentAt[cached.Name] == cached.ResourceVersion {
			continue
		}
		live, err := p.config.Client.AppsV1alpha1().NodeImages().Get(ctx, cached.Name, metav1.GetOptions{})
		if apierror.IgnoreNotFound(err) != nil {
			return err
		}
		if err == nil && !equality.Semantic.DeepEqual(&live.Status, &cached.Status) {
			p.alarm.At(p.now.Add(time.Second))
			return ownwrites.ErrCacheBehind
		}
		p.memory.silentAt[cached.Name] = cached.ResourceVersion
	}
	return nil
}

// updateStatus falls back on an event for a job whose invalid spec makes the API server refuse every write.
func (p *pass) updateStatus(ctx context.Context, status v1alpha1.ImagePullJobStatus, invalid string) error {
	err := p.writeStatus(ctx, status)
	if jobstatus.Unwritable(p.job.Spec.DecodeError, err) {
		p.events.Warning(p.job, v1alpha1.ReasonInvalidSpec, invalid)
		return nil
	}
	return err
}

// writeStatus stores a job's end, or its first status for a generation, at once. Other changes wait their turn.
func (p *pass) writeStatus(ctx context.Context, status v1alpha1.ImagePullJobStatus) error {
	if equality.Semantic.DeepEqual(&p.job.Status, &status) {
		return nil
	}
	write := pace.StatusWrite{
		Ticket:    &p.memory.status,
		Milestone: status.CompletionTime != nil || status.ObservedGeneration != p.job.Status.ObservedGeneration,
		Send:      func() error { return p.memory.job.Set(ctx, p.jobClient, &p.job, "/status", status, "status") },
	}
	_, err := p.statuses.Write(write, p.now, &p.alarm)
	return err
}
