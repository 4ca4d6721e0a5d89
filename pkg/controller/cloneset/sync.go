package cloneset

import (
	"context"
	"errors"
	"math/bits"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// restFor spaces a set's syncs by what they cost: each sorts the pods. One that only finds its cache behind costs a fifth as much.
func restFor(pods int) time.Duration {
	return time.Duration(pods*bits.Len(uint(pods))) * 10 * time.Microsecond
}

// memory is what the controller keeps of a set between syncs. Losing it costs a few
// requests and nothing else.
type memory struct {
	set       ownwrites.Latest[*v1alpha1.CloneSet]
	pods      *ownwrites.Ledger[*corev1.Pod]
	revisions *ownwrites.Ledger[*appsv1.ControllerRevision]
	claims    *ownwrites.Ledger[*corev1.PersistentVolumeClaim]
	jobs      *ownwrites.Ledger[*v1alpha1.ImagePullJob]

	syncs            pace.Syncs
	podCount         int
	template         defaultedTemplate
	diffs            clonesetplan.Diffs
	decoded          map[types.UID]*revision.Revision
	verdict          verdict
	status           pace.Ticket
	invalidRevisions sets.Set[string]
	// unusedIDs are those whose claims were created, and their pods not.
	// unusedGeneration is the set's when that happened.
	unusedIDs        sets.Set[string]
	unusedGeneration int64
	disowned         disowned
	// adoptionFailure is nil unless the last adoption failed.
	adoptionFailure error
	adoptionBackoff backoff
	// noPullsUntil is set when the API server refuses a pull job.
	noPullsUntil time.Time
	jobRefusals  apierror.Refusals
	// jobWritesFailingSince is zero unless the last write of a pull job failed.
	jobWritesFailingSince time.Time
}

// pass is one sync of one set.
type pass struct {
	*Controller
	set     *v1alpha1.CloneSet
	memory  *memory
	updater inplace.Updater
	// collisionCount may rise while the update revision is stored.
	collisionCount int32
	wake           timing.Alarm
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	switch {
	case key == sweepKey:
		return 0, c.sweep(ctx)
	case strings.HasPrefix(key.Name, orphanPrefix):
		return c.syncOrphan(ctx, key)
	default:
		return c.syncSet(ctx, key)
	}
}

func (c *Controller) syncSet(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	cached, err := c.sets.CloneSets(key.Namespace).Get(key.Name)
	if apierrors.IsNotFound(err) {
		c.memories.Forget(key)
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	m := c.memories.Of(cached, func() *memory {
		m := &memory{
			pods:      ownwrites.NewLedger[*corev1.Pod](c.clock),
			revisions: ownwrites.NewLedger[*appsv1.ControllerRevision](c.clock),
			claims:    ownwrites.NewLedger[*corev1.PersistentVolumeClaim](c.clock),
			jobs:      ownwrites.NewLedger[*v1alpha1.ImagePullJob](c.clock),

			invalidRevisions: sets.New[string](), diffs: clonesetplan.Diffs{},
		}
		c.doubtPredecessors(cached, m)
		return m
	})
	p := &pass{Controller: c, set: m.set.Or(cached), memory: m}
	began, generation := c.clock.Now(), p.set.Generation
	if wait := m.syncs.Wait(generation, began); wait > 0 {
		return wait, loop.ErrLater
	}
	err = p.run(ctx)
	rest := restFor(m.podCount)
	if errors.Is(err, ownwrites.ErrCacheBehind) {
		rest /= 5
	}
	m.syncs.Rest(generation, began, rest)
	if m.pods.Behind() || m.revisions.Behind() || m.claims.Behind() || m.jobs.Behind() {
		p.wake.At(c.clock.Now().Add(ownwrites.Patience))
	}
	return p.wake.After(c.clock.Now()), err
}

func (p *pass) run(ctx context.Context) error {
	if err := ownwrites.Refresh(ctx, &p.memory.set, &p.set, p.client.AppsV1alpha1().CloneSets(p.set.Namespace).List, p.clock.Now(), &p.wake); err != nil {
		return err
	}
	snapshot, found, err := p.observe(ctx)
	if err != nil {
		return err
	}
	if !found.empty() {
		err := p.adopt(ctx, &snapshot, found)
		if errors.As(err, new(adoptionFailure)) {
			return p.serveWithoutAdopting(ctx, snapshot, err)
		}
		return err
	}
	if err := p.markIgnoredGrowth(ctx, &snapshot); err != nil {
		return err
	}
	if err := p.resolveUpdateRevision(ctx, &snapshot); err != nil {
		return err
	}
	if err := p.markSurgePods(ctx, &snapshot); err != nil {
		return err
	}
	plan := p.plan(ctx, snapshot)
	p.wake.At(plan.WakeAt)

	result := &outcome{}
	p.act(ctx, &plan, result)
	result.note(p.writePullJobs(ctx, plan.PullJobs))
	result.note(p.pruneRevisions(ctx, plan.ObsoleteRevisions))
	result.note(p.writeStatus(ctx, plan.Status(result.failures)))
	result.note(p.writePodsToDelete(ctx, plan.PodsToDelete))
	return result.err()
}

// observe writes nothing. The snapshot's pods and claims include the orphans.
func (p *pass) observe(ctx context.Context) (snapshot clonesetplan.Snapshot, found orphans, err error) {
	snapshot = clonesetplan.Snapshot{
		Set: p.set, Diffs: p.memory.diffs, NodeLabels: p.nodeLabels, ClearManagedFields: p.clearManagedFields,
	}
	snapshot.Pods, err = p.readPods(ctx)
	if err != nil {
		return snapshot, found, err
	}
	p.memory.podCount = len(snapshot.Pods)
	p.forgetUsedIDs(snapshot.Pods)

	revisions, orphanedRevisions, err := p.readRevisions(ctx, &snapshot)
	if err != nil {
		return snapshot, found, err
	}
	snapshot.History = p.decodeHistory(revisions)
	snapshot.Claims, err = p.readClaims(ctx, &snapshot)
	if err != nil {
		return snapshot, found, err
	}
	snapshot.GoneClaims, err = p.findGoneClaims(ctx, &snapshot)
	if err != nil {
		return snapshot, found, err
	}
	snapshot.UnusedIDs, snapshot.InvalidRevisions = p.memory.unusedIDs, p.memory.invalidRevisions
	snapshot.Pulls, err = p.observePulls(ctx)
	found = orphans{withoutController(snapshot.Pods), withoutController(snapshot.Claims), orphanedRevisions}
	return snapshot, found, err
}

func (p *pass) nodeLabels(name string) map[string]string {
	if node, err := p.nodes.Get(name); err == nil {
		return node.Labels
	}
	return nil
}
