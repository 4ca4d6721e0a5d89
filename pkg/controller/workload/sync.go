package workload

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/rolloutstate"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// workloadSync is one sync of one workload.
type workloadSync struct {
	*Controller
	workload  plan.Workload
	namespace string
	// key is the workload's in the queue.
	key    cache.ObjectName
	memory *memory
	state  *rolloutstate.Keeper
	// podReads is the cache, unless observe had to ask the API server.
	podReads inplace.PodAdapter
	wake     timing.Alarm
}

// run observes, plans and acts.
func (s *workloadSync) run(ctx context.Context) error {
	// One failed write stops no other, since a pod may be waiting for its gate. The queue retries.
	result := &podwriter.Outcome{}
	if err := s.pauseIfPending(ctx); err != nil {
		result.FailedToUpdate(v1alpha1.ReasonFailedUpdate, err.Error(), err)
	}

	snapshot, err := s.observe(ctx)
	if err != nil {
		return err
	}
	s.labelEarlierPods(ctx, &snapshot, result)
	s.ensureRevisions(ctx, &snapshot, result)

	// Only a plan can tell which dry runs it needs, so plan again for as long as they bring news.
	dryRuns := s.newDryRuns(snapshot)
	p := plan.Make(snapshot.With(dryRuns), s.clock.Now())
	for dryRuns.Ask(ctx, &p) {
		p = plan.Make(snapshot.With(dryRuns), s.clock.Now())
	}
	s.wake.At(dryRuns.RenewAt(&p))
	s.wake.At(p.WakeAt)
	s.wake.At(s.configs.Hold(ctx, s.key, p.ConfigObjects))
	s.state.Ask(p.Canary.Queries())

	s.changePods(ctx, &p, result)
	s.commit(ctx, p.Commit, result)
	result.RecordEvents(s.events, s.workload.Object)
	result.Keep(s.applyPullJobs(ctx, p.PullJobs))
	result.Keep(podwriter.PruneRevisions(ctx, s.revisionClient(), p.ObsoleteRevisions))
	result.Keep(s.storeCurrentRevision(ctx, p.CurrentRevision))
	// The status comes before the release, since nothing else would remember the cause of that.
	result.Keep(s.updateStatus(ctx, p.Status(result.Failures())))
	if p.Release {
		result.Keep(s.release(ctx))
	}
	return result.Err()
}

// newDryRuns starts with what earlier syncs have learned of this template.
func (s *workloadSync) newDryRuns(snapshot plan.Snapshot) *admission.Check {
	update := snapshot.Update()
	s.memory.admission.Follow(update, "")
	return s.memory.admission.NewCheck(s.kube.CoreV1(), s.clock, snapshot, update)
}

// syncWorkload runs one sync unless the workload is resting from its last, and returns when to run the next.
func (c *Controller) syncWorkload(
	ctx context.Context, kind apiobject.Kind, key cache.ObjectName,
) (time.Duration, error) {
	queued := owner.Key(kind, key.Namespace, key.Name)
	cached, err := c.workload(kind, key)
	if apierrors.IsNotFound(err) {
		c.configs.Hold(ctx, queued, nil)
		c.states.Forget(queued)
		c.memories[kind].Forget(key)
		return 0, c.queueOrphansByName(kind, key)
	}
	if err != nil {
		return 0, err
	}
	m := c.memories[kind].Of(cached, c.newMemory)
	workload := plan.Describe(m.writes.workload.Or(cached))
	s := &workloadSync{Controller: c, workload: workload, namespace: key.Namespace, key: queued, memory: m}
	s.state = s.newKeeper()

	began := c.clock.Now()
	if wait := m.syncs.Wait(workload.GetGeneration(), began); wait > 0 {
		return wait, loop.ErrLater
	}
	if workload.Served() {
		err = s.run(ctx)
	} else {
		err = s.leave(ctx)
	}
	m.syncs.Rest(workload.GetGeneration(), began, pace.RestAfter(m.podCount, err))
	if m.writes.behind() {
		s.wake.At(c.clock.Now().Add(ownwrites.Patience))
	}
	return s.wake.After(c.clock.Now()), err
}
