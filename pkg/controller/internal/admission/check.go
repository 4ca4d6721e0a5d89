package admission

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// mostRounds bounds the plans for which one sync makes dry runs.
const mostRounds = 8

// Workload is what dry runs need to know of a workload.
type Workload interface {
	// TrialPod returns a pod of the revision as the workload would make it, with the claims that it needs.
	TrialPod(r *revision.Revision, now time.Time) (*corev1.Pod, []*corev1.PersistentVolumeClaim)
	// Disowned says how admission has changed a pod so that the workload would not count it, or "".
	Disowned(sent, admitted *corev1.Pod) string
	// RevisionLabels are those that an update to the revision gives a pod.
	RevisionLabels(revision string) map[string]string
}

// Plan is a plan of any kind.
type Plan interface {
	Questions() rollout.Questions
	// TouchesOldPods reports whether the plan relies on the API server taking the update revision's pod.
	TouchesOldPods() bool
}

// Check makes the dry runs of one sync.
type Check struct {
	memory   *Memory
	client   corev1client.CoreV1Interface
	clock    clock.PassiveClock
	workload Workload
	// update is the revision that the memory follows; it may be nil.
	update *revision.Revision
	rounds int
}

// NewCheck starts a check of a workload. Call Follow with its update revision first.
func (m *Memory) NewCheck(
	client corev1client.CoreV1Interface, clock clock.PassiveClock, workload Workload, update *revision.Revision,
) *Check {
	return &Check{memory: m, client: client, clock: clock, workload: workload, update: update}
}

// Answers returns the answers so far. An objection that has lasted for patience is reported as a failure.
func (c *Check) Answers(patience time.Duration) rollout.Admission {
	return c.memory.known(patience, c.clock.Now())
}

// Refusal says why the update revision cannot be rolled out, or "".
func (c *Check) Refusal() string { return c.memory.refusalOf(c.update) }

// Ask makes the dry runs that a plan rests on. If it has news, that plan must be dropped, and another one made.
func (c *Check) Ask(ctx context.Context, p Plan) (news bool) {
	c.rounds++
	refusalBefore := c.Refusal()
	if p.TouchesOldPods() {
		c.memory.reliedOn = true
	}
	if c.rounds < mostRounds {
		news = c.ask(ctx, p.Questions())
	}
	return news || c.Refusal() != refusalBefore
}

// AskAll gets all answers that the plans of makePlan look for, even those that they could do without for now.
func (c *Check) AskAll(ctx context.Context, makePlan func() Plan) {
	c.memory.reliedOn = true
	for range mostRounds {
		questions := makePlan().Questions()
		questions.Due = true
		asked := c.ask(ctx, questions)
		if !asked {
			return
		}
	}
}

// RenewAt returns when one of the answers that a plan rests on must be asked for again; zero for never.
func (c *Check) RenewAt(p Plan) time.Time {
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
	return r != c.update && c.memory.creationOf(r).isRefusal()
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
			tried := c.tryCreation(ctx, r)
			c.memory.recordCreation(tried, c.clock.Now())
			asked = true
		}
	}
	return asked
}

func (c *Check) askUpdates(ctx context.Context, questions rollout.Questions) (asked bool) {
	for _, trial := range questions.Trials {
		if c.memory.updates[trial.Subject].isDue(questions.Due, c.clock.Now()) {
			err := c.tryUpdate(ctx, trial)
			c.memory.recordTrial(trial, err, c.clock.Now())
			asked = true
		}
	}
	return asked
}

// checkSteadiness builds the update revision's pod once more if admission seems to tell two revisions apart.
func (c *Check) checkSteadiness(ctx context.Context, revisions []*revision.Revision) {
	update := c.update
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
			again := c.tryCreation(ctx, update).newPod // a failure proves nothing
			c.memory.unsteady = again != nil && !equality.Semantic.DeepEqual(again.Spec, newPod.Spec)
			return
		}
	}
}
