// Package clonesetplan decides what to do with a CloneSet's pods. It has no client and no
// clock: the same snapshot and time give the same plan.
//
// Any subset of a plan's actions keeps the budgets, so they may run in any order, fail or
// be left for the next plan.
package clonesetplan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// mostCreations bounds a plan's memory, whatever replicas says.
const mostCreations = 500

// Snapshot is all that a plan rests on. Nothing in it is changed.
type Snapshot struct {
	Set *v1alpha1.CloneSet
	// Pods are all that the set controls, terminating and finished ones too.
	Pods    []*corev1.Pod
	History revision.History
	// Update is the template's revision; nil if the template could not be stored.
	Update *revision.Revision
	// Refusal says why the spec cannot be rolled out; empty if it can.
	Refusal string
	// Pulls is nil if the image controllers do not run.
	Pulls *Pulls
	// AdmittedImages maps containers to the images that admission gives the update revision's pod, if known.
	AdmittedImages map[string]string
}

// Verb is what an action does to its pod.
type Verb string

const (
	// Maintain makes the edits in Action.Upkeep.
	Maintain Verb = "Maintain"
	// Release gives up a pod that has left the selector.
	Release Verb = "Release"
	// Advance moves on an in-place update.
	Advance Verb = "Advance"
	// UpdateInPlace starts or redirects an in-place update.
	UpdateInPlace Verb = "UpdateInPlace"
	// Recreate deletes a pod so that one of the update revision replaces it.
	Recreate Verb = "Recreate"
	// Delete deletes a pod for any other cause.
	Delete Verb = "Delete"
)

// Action is one thing to do to an existing pod. A plan has at most one per pod.
type Action struct {
	Verb Verb
	Pod  *corev1.Pod
	// Cause explains Recreate and Delete.
	Cause string
	// Target is set for Advance and UpdateInPlace.
	Target inplace.Target
	// Upkeep is set for Maintain.
	Upkeep Upkeep
	// OnlyIfUnchanged says that a deletion is within the budget only while the pod stays unavailable.
	OnlyIfUnchanged bool
}

// Creation is a pod to create.
type Creation struct {
	Revision *revision.Revision
	// Surge marks a pod that goes again when the in-place rollout is over.
	Surge bool
	// FailedPredecessors counts the pods that failed in a row in this one's place.
	FailedPredecessors int
}

// Plan is the outcome of one pass.
type Plan struct {
	Actions   []Action
	Creations []Creation
	PullJobs  PullJobs
	// ObsoleteRevisions are beyond the history limit.
	ObsoleteRevisions []*revision.Revision
	// PodsToDelete is what should remain of the spec's list.
	PodsToDelete []string
	// WakeAt is when to plan again even if nothing changes; zero for never.
	WakeAt time.Time

	status     v1alpha1.CloneSetStatus
	conditions conditionInputs
}

// planner holds one pass's working state.
type planner struct {
	Snapshot
	now      time.Time
	selector labels.Selector
	limits   limits
	options  options
	current  *revision.Revision

	active   []*member
	finished []*corev1.Pod
	budget   budget
	routes   map[*revision.Revision]route
	// imagesProven says that some pod runs the new images, and trialRunning that one is trying to.
	imagesProven, trialRunning bool
	plan                       Plan
}

// Make plans one pass.
func Make(snapshot Snapshot, now time.Time) Plan {
	p := &planner{
		Snapshot: snapshot,
		now:      now,
		limits:   resolveLimits(&snapshot.Set.Spec),
		routes:   map[*revision.Revision]route{},
	}
	p.options = readOptions(p.Set.Annotations, p.limits)
	p.plan.PodsToDelete = p.Set.Spec.ScaleStrategy.PodsToDelete
	// Without a selector the spec is unreadable, and not even replicas can be trusted.
	selector, err := metav1.LabelSelectorAsSelector(p.Set.Spec.Selector)
	readable := err == nil && p.Set.Spec.Selector != nil
	if readable {
		p.selector = selector
	}
	if p.current = p.History.Named(p.Set.Status.CurrentRevision); p.current == nil {
		p.current = p.Update
	}

	strays := p.classify()
	if p.Set.DeletionTimestamp == nil {
		if readable {
			p.release(strays)
			p.converge()
			p.pruneHistory()
			p.prunePodsToDelete()
		}
		p.tendTheRest()
	}
	p.summarize()
	return p.plan
}

// converge spends the budget in order of precedence: what the user asked to delete, what
// is too many, what is out of date. Creation is independent, so it cannot block these.
func (p *planner) converge() {
	p.budget = newBudget(p.limits, p.active)
	specified, core, extras := p.groups()
	surge := p.surgeFor(core, extras)

	p.deleteSpecified(specified)
	kept := p.scaleIn(core, len(core)-p.limits.replicas-surge.replacements)
	extras = p.dropExtras(extras, surge.extras)
	p.rollOut(kept)
	p.pullAhead(kept)
	p.scaleOut(kept, len(core), surge, len(extras))
}

// TouchesOldPods reports whether the plan relies on the update revision to make good what
// it does to other pods. The API server should have accepted that revision's pod first.
func (p *Plan) TouchesOldPods() bool {
	return p.status.UpdatedReplicas < p.status.Replicas && (p.moves() || len(p.PullJobs.Create)+len(p.PullJobs.Delete) > 0)
}

// moves reports whether the plan creates, deletes or starts to update a pod.
func (p *Plan) moves() bool {
	return len(p.Creations) > 0 || slices.ContainsFunc(p.Actions, func(a Action) bool {
		return a.Verb == UpdateInPlace || a.Verb == Recreate || a.Verb == Delete
	})
}

func (p *planner) act(m *member, action Action) {
	action.Pod, m.hasAction = m.Pod, true
	p.plan.Actions = append(p.plan.Actions, action)
}

func (p *planner) wakeAt(t time.Time) {
	if t.After(p.now) && (p.plan.WakeAt.IsZero() || t.Before(p.plan.WakeAt)) {
		p.plan.WakeAt = t
	}
}
