package admission

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// mostRounds bounds the plans for which one sync makes dry runs.
const mostRounds = 8

// Check makes the dry runs of one sync.
type Check struct {
	memory   *Memory
	client   corev1client.CoreV1Interface
	clock    clock.PassiveClock
	snapshot plan.Snapshot
	rounds   int
}

// NewCheck starts a check of a snapshot. Call Follow with its update revision first.
func (m *Memory) NewCheck(
	client corev1client.CoreV1Interface, clock clock.PassiveClock, snapshot plan.Snapshot,
) *Check {
	return &Check{memory: m, client: client, clock: clock, snapshot: snapshot}
}

// Snapshot returns the snapshot with the answers so far.
func (c *Check) Snapshot() plan.Snapshot {
	snapshot := c.snapshot
	snapshot.Admission = c.memory.known(plan.Patience(&snapshot.Set.Spec), c.clock.Now())
	snapshot.Refusal = c.refusal()
	return snapshot
}

func (c *Check) refusal() string {
	return cmp.Or(c.snapshot.Refusal, c.memory.refusalOf(c.snapshot.Update))
}

// Ask makes the dry runs that a plan rests on. If it has news, that plan must be dropped, and another one made.
func (c *Check) Ask(ctx context.Context, p *plan.Plan) (news bool) {
	c.rounds++
	refusalBefore := c.refusal()
	if p.TouchesOldPods() {
		c.memory.reliedOn = true
	}
	if c.rounds < mostRounds {
		news = c.ask(ctx, p.Questions())
	}
	return news || c.refusal() != refusalBefore
}

// AskAll gets the answers that a rollout would need, even one that is paused or waits for its budget.
func (c *Check) AskAll(ctx context.Context) {
	c.memory.reliedOn = true
	unheld := *c
	unheld.snapshot.Set = c.snapshot.Set.DeepCopy()
	unheld.snapshot.Set.Spec.UpdateStrategy.Paused = false
	unheld.snapshot.Set.Spec.UpdateStrategy.Partition = nil
	for range mostRounds {
		p := plan.Make(unheld.Snapshot(), c.clock.Now())
		questions := p.Questions()
		questions.Due = true
		asked := unheld.ask(ctx, questions)
		if !asked {
			return
		}
	}
}

// RenewAt returns when one of the answers that a plan rests on must be asked for again; zero for never.
func (c *Check) RenewAt(p *plan.Plan) time.Time {
	questions := p.Questions()
	var next timing.Alarm
	for _, r := range questions.Revisions {
		a := c.memory.creationOf(r)
		objects := a != nil && a.err != nil && !c.isSettled(r)
		if objects || (a != nil && questions.Due) {
			next.At(a.renewAt)
		}
	}
	for _, trial := range questions.Trials {
		a := c.memory.updates[trial.Subject]
		if a != nil && (questions.Due || a.err != nil) {
			next.At(a.renewAt)
		}
	}
	return next.Earliest()
}

// isSettled reports whether an old revision's pod was refused. That only takes away a comparison,
// so it is not followed up until a plan needs it.
func (c *Check) isSettled(r *revision.Revision) bool {
	return r != c.snapshot.Update && c.memory.creationOf(r).isRefusal()
}

// ask makes the dry runs that are due, and reports whether there were any.
func (c *Check) ask(ctx context.Context, questions rollout.Questions) (asked bool) {
	// Which updates to try depends on the answers about new pods, so those get a round of their own.
	asked = c.askCreations(ctx, questions)
	if asked {
		c.checkSteadiness(ctx, questions.Revisions)
		return true
	}
	return c.askUpdates(ctx, questions)
}

func (c *Check) askCreations(ctx context.Context, questions rollout.Questions) (asked bool) {
	for _, r := range questions.Revisions {
		if c.isSettled(r) && !questions.Due {
			continue
		}
		if c.memory.creationOf(r).isDue(questions.Due, c.clock.Now()) {
			tried := creation{revision: r, instanceID: rollout.TrialID}
			tried.newPod, tried.err = tryCreation(ctx, c.client, c.snapshot.Set, r, c.clock.Now())
			c.memory.recordCreation(tried, c.clock.Now())
			asked = true
		}
	}
	return asked
}

func (c *Check) askUpdates(ctx context.Context, questions rollout.Questions) (asked bool) {
	for _, trial := range questions.Trials {
		if c.memory.updates[trial.Subject].isDue(questions.Due, c.clock.Now()) {
			err := tryUpdate(ctx, c.client, c.snapshot.Set, trial)
			c.memory.recordTrial(trial, err, c.clock.Now())
			asked = true
		}
	}
	return asked
}

// checkSteadiness builds the update revision's pod once more if admission seems to tell two revisions apart.
func (c *Check) checkSteadiness(ctx context.Context, revisions []*revision.Revision) {
	update := c.snapshot.Update
	newPod := c.memory.newPodOf(update)
	if newPod == nil {
		return
	}
	for _, r := range revisions {
		oldPod := c.memory.newPodOf(r)
		if r == update || oldPod == nil {
			continue
		}
		if _, err := inplace.DefaultChange(oldPod, newPod); err != nil {
			again, _ := tryCreation(ctx, c.client, c.snapshot.Set, update, c.clock.Now()) // a failure proves nothing
			c.memory.unsteady = again != nil && !equality.Semantic.DeepEqual(again.Spec, newPod.Spec)
			return
		}
	}
}
