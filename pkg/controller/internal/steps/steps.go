// Package steps takes a rollout of any kind through the canary steps of a RolloutPolicy. It has no client and no clock.
//
// A run is one pass through the steps, for one revision and one configuration. Its record is in the workload's
// RolloutState. Follow works out the next record, and Canary.Limit turns it into limits on a rollout.Goal. Pods move
// only on a record that is stored, so a crash between any two writes skips nothing.
package steps

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/reconcile/timing"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// record is what a RolloutState stores of the steps.
type record = berthv1alpha1.CanaryStatus

// Snapshot is what a sync reads for the steps.
type Snapshot struct {
	// State is nil until the workload has one.
	State *berthv1alpha1.RolloutState
	// Policy is nil if there is none of the name. Unusable, if set, says why the controller could not use one.
	Policy   *berthv1alpha1.RolloutPolicySpec
	Unusable string
	// Answers are the latest to the queries of earlier plans, by check.
	Answers map[string]Answer

	// supposed is a forecast's record, which stands as it is.
	supposed *record
}

// Workload is what the steps need to know of a workload, whatever its kind.
type Workload struct {
	*rollout.Workload
	Namespace, Name string
	Template        *corev1.PodTemplateSpec
	// Pods are those that count toward Replicas.
	Pods     rollout.Pods
	Replicas int
	// Leaving are the pods that a user or a hook is about to have deleted.
	Leaving rollout.Pods
	// Patience is how long a canary pod may take to become available.
	Patience time.Duration

	// HadPods says that the workload's own status counts pods. It stands in for a record that is lost.
	HadPods bool
	// MayLackPods says that another controller counts pods which a cache has yet to show.
	MayLackPods bool
	// MakesStablePods says that another controller makes new pods of Revisions.Stable, so that no other can be stable.
	MakesStablePods bool
	// AwaitsOldPod says that another controller makes the missing pods only once a broken old one is ready.
	AwaitsOldPod bool
	// CannotReturn says why no pod can go back to the stable revision, or is empty.
	CannotReturn string
	// Bypass says why another controller replaces the pods whatever the steps say, or is empty.
	Bypass string
}

// Canary is a workload's steps, as of one plan. It does not change once Follow has returned it.
type Canary struct {
	snapshot Snapshot
	w        Workload
	// policy is nil if problem is set, or if the workload names none.
	policy  *policy
	problem string

	// next is the record to store; nil if there is none. stored is the one that is, or nil if that is of another run.
	next, stored *record
	// undecided says that it is too early to tell whether the workload needs steps.
	undecided bool

	queries []Query
	alarm   timing.Alarm
}

// Follow works out how far the steps have come.
func Follow(snapshot Snapshot, w Workload) *Canary {
	c := &Canary{snapshot: snapshot, w: w}
	if !w.Options.NamesPolicy {
		return c
	}
	c.policy, c.problem = readPolicy(snapshot, w.Options.Policy)
	if snapshot.supposed != nil {
		c.next = snapshot.supposed
		c.stored = snapshot.supposed
		return c
	}

	stored := intactRecord(snapshot.State)
	run, decided := c.chooseRun(stored)
	if !decided {
		c.next = stored
		c.undecided = true
		return c
	}
	c.next = sealed(c.advance(run))
	if stored != nil && stored.Run == c.next.Run {
		c.stored = stored
	}
	c.planQueries()
	return c
}

// Unchanged keeps the stored record, for a plan that neither scales nor updates.
func Unchanged(snapshot Snapshot) *Canary {
	stored := intactRecord(snapshot.State)
	return &Canary{snapshot: snapshot, next: stored, undecided: stored != nil}
}

// Status is the record to store, or nil.
func (c *Canary) Status() *berthv1alpha1.CanaryStatus { return c.next }

// WithProblem adds to the problems of a workload's annotations what is wrong with its policy, ahead of any rollout.
func (c *Canary) WithProblem(others []string) []string {
	if c.problem == "" {
		return others
	}
	return append(slices.Clone(others), berthv1alpha1.RolloutPolicyAnnotation+": "+c.problem)
}

// Queries are those whose answers the next plan needs.
func (c *Canary) Queries() []Query { return c.queries }

// Unfinished reports whether the steps have yet to end, or their end to be stored.
func (c *Canary) Unfinished() bool { return c.undecided || inSteps(c.next) || inSteps(c.stored) }

// JudgesTemplate reports whether the steps are unfinished, and may yet reject the template's revision.
func (c *Canary) JudgesTemplate() bool {
	return c.undecided || (inSteps(c.next) && changesRevision(c.next)) ||
		(inSteps(c.stored) && changesRevision(c.stored))
}

// HoldsBack reports whether the steps are unfinished, and not simply on their way to all pods.
func (c *Canary) HoldsBack() bool {
	return c.Unfinished() && (c.Waits() || c.stored == nil || !c.stored.PastSteps())
}

// Waits reports whether it is the steps that the rollout waits for, and not its pods.
func (c *Canary) Waits() bool {
	return !c.undecided && inSteps(c.next) && c.next.Phase != berthv1alpha1.CanaryUpdating
}

func inSteps(r *record) bool { return r != nil && r.Phase.InSteps() }

// changesRevision is false for a run that rolls out only configuration.
func changesRevision(r *record) bool { return r.Revision != r.StableRevision }
