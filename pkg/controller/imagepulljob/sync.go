package imagepulljob

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/narrowwatch"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

const (
	// restPerNode spaces a job's syncs, each of which reads every node.
	restPerNode = 40 * time.Microsecond
	// listKind deletes its own children, once it has noted how they ended.
	listKind = apiobject.Kind("ImageListPullJob")
)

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
	key    cache.ObjectName
	job    *v1alpha1.ImagePullJob
	memory *memory
	now    time.Time
	wake   timing.Alarm
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	if key == sweepKey {
		return 0, c.copies.Prune(ctx, c.usesSecret)
	}
	cached, _ := c.jobs.ImagePullJobs(key.Namespace).Get(key.Name)
	if old := c.memories.Peek(key); old != nil && (cached == nil || cached.UID != old.uid) {
		c.letGo(key, old)
		c.memories.Forget(key)
	}
	if cached == nil {
		return 0, nil
	}
	m := c.memories.Of(cached, func() *memory { return &memory{uid: cached.UID, silentAt: map[string]string{}} })
	p := &pass{Controller: c, key: key, job: m.job.Or(cached), memory: m, now: c.config.Clock.Now()}

	var err error
	if unfinished(p.job) {
		err = p.advance(ctx)
	}
	if err == nil && !unfinished(p.job) {
		err = p.cleanUp(ctx)
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return p.wake.After(p.now), err
}

// letGo withdraws a job's requests and ends its watches.
func (c *Controller) letGo(key cache.ObjectName, m *memory) {
	c.config.Requests.Post(m.uid, nil)
	c.pods.Hold(key)
	c.secrets.Hold(key)
}

func (p *pass) advance(ctx context.Context) error {
	if wait := p.memory.syncs.Wait(p.job.Generation, p.now); wait > 0 {
		p.wake.At(p.now.Add(wait))
		return loop.ErrLater
	}
	s, err := p.observe(ctx)
	if err != nil {
		return err
	}
	p.memory.syncs.Rest(p.job.Generation, p.now, p.turns.Take(p.now, time.Duration(len(s.roster))*restPerNode))
	plan := makePlan(s, p.now)
	p.wake.At(plan.wakeAt)
	if err := p.confirmSilence(ctx, plan.silent); err != nil {
		return err
	}
	p.config.Requests.Post(p.job.UID, plan.requests)
	err = p.writeStatus(ctx, plan.status)
	if jobstatus.Unwritable(p.job.Spec.DecodeError, err) {
		p.events.Warning(p.job, v1alpha1.ReasonInvalidSpec, s.invalid)
		return nil
	}
	return err
}

func (p *pass) observe(ctx context.Context) (s snapshot, err error) {
	// The requests come first: one that is gone from the board is then certain to be in the cache.
	s.requests, s.waiting = p.config.Requests.OfJob(p.job.UID), p.config.Requests.Waiting()
	if s.invalid = validate(&p.job.Spec); s.invalid == "" {
		if s.podNodes, s.unreadable, err = p.podNodes(); err != nil {
			return s, err
		}
		if err := p.syncSecrets(ctx); err != nil {
			return s, err
		}
	}
	s.job, s.secrets, s.secretProblems = p.job, p.memory.secrets.references, p.memory.secrets.problems
	nodes, nodesErr := p.nodes.List(labels.Everything())
	nodeImages, err := p.nodeImages.List(labels.Everything())
	s.roster = p.roster.of(nodes, nodeImages)
	return s, errors.Join(nodesErr, err)
}

// podNodes returns the nodes of the pods that the job selects, or why they cannot be read.
func (p *pass) podNodes() (nodes []string, unreadable string, err error) {
	if p.job.Spec.PodSelector == nil {
		p.pods.Hold(p.key)
		return nil, "", nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&p.job.Spec.PodSelector.LabelSelector)
	if err != nil {
		return nil, "", err
	}
	pods, err := p.pods.Hold(p.key, narrowwatch.Scope{Namespace: p.job.Namespace, Labels: selector.String()})[0].List()
	if errors.Is(err, ownwrites.ErrCacheBehind) {
		return nil, "", err
	} else if err != nil {
		return nil, fmt.Sprint("the pods cannot be read: ", err), nil
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && podstate.Active(pod) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	return nodes, "", nil
}

// confirmSilence keeps a lagging cache from freeing the slot of a node that has answered.
func (p *pass) confirmSilence(ctx context.Context, silent []*v1alpha1.NodeImage) error {
	for _, cached := range silent {
		if p.memory.silentAt[cached.Name] == cached.ResourceVersion {
			continue
		}
		live, err := p.config.Client.AppsV1alpha1().NodeImages().Get(ctx, cached.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err == nil && !equality.Semantic.DeepEqual(&live.Status, &cached.Status) {
			p.wake.At(p.now.Add(time.Second))
			return ownwrites.ErrCacheBehind
		}
		p.memory.silentAt[cached.Name] = cached.ResourceVersion
	}
	return nil
}

func (p *pass) writeStatus(ctx context.Context, status v1alpha1.ImagePullJobStatus) error {
	if equality.Semantic.DeepEqual(&p.job.Status, &status) {
		return nil
	}
	write := pace.StatusWrite{
		Ticket:    &p.memory.status,
		Milestone: status.CompletionTime != nil || status.ObservedGeneration != p.job.Status.ObservedGeneration,
		Send:      func() error { return p.patch(ctx, "/status", status, "status") },
	}
	_, err := p.statuses.Write(write, p.now, &p.wake)
	return err
}

func (p *pass) patch(ctx context.Context, path string, value any, subresources ...string) error {
	return p.memory.job.Set(ctx, p.config.Client.AppsV1alpha1().ImagePullJobs(p.job.Namespace), &p.job, path, value, subresources...)
}

// cleanUp releases what an ended or deleted job holds, and deletes it after its TTL.
func (p *pass) cleanUp(ctx context.Context) error {
	p.letGo(p.key, p.memory)
	if slices.Contains(p.job.Finalizers, v1alpha1.SecretCopiesFinalizer) {
		if err := p.releaseSecrets(ctx); err != nil {
			return err
		}
	}
	if jobstatus.LacksConditions(p.job, &p.job.Status.JobProgress) {
		if err := p.writeStatus(ctx, withConditions(p.job)); err != nil {
			return err
		}
	}
	if listKind.ControllerOf(p.job) != nil || !jobstatus.Expired(p.job, &p.job.Status.JobProgress, &p.job.Spec.CompletionPolicy, p.now, &p.wake) {
		return nil
	}
	return p.config.Client.AppsV1alpha1().ImagePullJobs(p.job.Namespace).Delete(ctx, p.job.Name, apiobject.IfUnchanged(p.job))
}
