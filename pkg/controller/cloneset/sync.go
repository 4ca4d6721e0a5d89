package cloneset

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/rolloutstate"
	"github.com/berth-project/berth/pkg/inplace"
)

// setSync is one sync of one set.
type setSync struct {
	*Controller
	// set is replaced by the result of each write to it.
	set    *v1alpha1.CloneSet
	memory *memory
	// state is nil without Config.Steps.
	state *rolloutstate.Keeper
	// podReads is the cache, unless observe had to ask the API server.
	podReads inplace.PodAdapter
	// collisionCount may rise while the update revision is stored.
	collisionCount int32
	wake           timing.Alarm
}

// run observes, plans and acts.
func (s *setSync) run(ctx context.Context) error {
	snapshot, orphans, err := s.observe(ctx)
	if err != nil {
		return err
	}
	if !orphans.empty() {
		return s.adopt(ctx, snapshot, orphans)
	}

	// These three store what a plan must be able to rely on, and add it to the snapshot.
	if err := s.markIgnoredGrowth(ctx, &snapshot); err != nil {
		return err
	}
	if err := s.ensureRevision(ctx, &snapshot); err != nil {
		return err
	}
	if err := s.markSurgePods(ctx, &snapshot); err != nil {
		return err
	}

	// Only a plan can tell which dry runs it needs, so plan again for as long as they bring news.
	dryRuns := s.newDryRuns(snapshot)
	p := plan.Make(snapshot.With(dryRuns), s.clock.Now())
	for s.checkAdmission(ctx, dryRuns, &p) {
		p = plan.Make(snapshot.With(dryRuns), s.clock.Now())
	}
	s.wake.At(p.WakeAt)
	s.wake.At(s.configs.Hold(ctx, cache.MetaObjectToName(s.set), p.ConfigObjects))

	// One failed write stops no other. The status reports it, and the queue retries.
	result := &outcome{}
	s.apply(ctx, &snapshot, &p, result)
	result.Keep(s.pullJobs().Apply(ctx, p.PullJobs))
	result.Keep(podwriter.PruneRevisions(ctx, s.revisionClient(), p.ObsoleteRevisions))
	s.storeSteps(ctx, &p, result)
	result.Keep(s.updateStatus(ctx, p.Status(result.Failures())))
	result.Keep(s.updatePodsToDelete(ctx, p.PodsToDelete))
	return result.Err()
}

// syncSet runs one sync unless the set is resting from its last, and returns when to run the next.
func (c *Controller) syncSet(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	cached, err := c.sets.CloneSets(key.Namespace).Get(key.Name)
	if apierrors.IsNotFound(err) {
		c.memories.Forget(key)
		c.configs.Hold(ctx, key, nil)
		c.states.Forget(key)
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	m := c.memories.Of(cached, func() *memory { return c.newMemory(cached) })
	s := &setSync{Controller: c, set: m.writes.set.Or(cached), memory: m}

	began := c.clock.Now()
	generation := s.set.Generation
	if wait := m.pace.syncs.Wait(generation, began); wait > 0 {
		return wait, loop.ErrLater
	}
	err = s.run(ctx)
	m.pace.syncs.Rest(generation, began, pace.RestAfter(m.pace.podCount, err))
	if m.writes.behind() {
		s.wake.At(c.clock.Now().Add(ownwrites.Patience))
	}
	return s.wake.After(c.clock.Now()), err
}
