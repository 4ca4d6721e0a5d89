// Package plan decides what to do with a CloneSet's pods. It has no client and no
// clock: the same snapshot and time give the same plan.
//
// Any subset of a plan's actions keeps the budgets, so they may run in any order, fail or
// be left for the next plan.
package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// mostCreations bounds a plan's memory, whatever replicas says.
const mostCreations = 500

// Snapshot is all that a plan rests on. Nothing in it is changed, but for Diffs.
type Snapshot struct {
	Set *v1alpha1.CloneSet
	// Pods are all that the set controls, terminating and finished ones too.
	Pods []*corev1.Pod
	// Claims are those that the set controls. UnusedIDs name the ones whose pods could not be created.
	Claims    []*corev1.PersistentVolumeClaim
	UnusedIDs sets.Set[string]
	// GoneClaims name the claims that a pod waits for and that the API server does not have.
	GoneClaims sets.Set[string]
	// NodeLabels, if set, lets scale-in heed topology spread constraints.
	NodeLabels func(node string) map[string]string
	History    revision.History
	// Update is the template's revision; nil if the template could not be stored.
	Update *revision.Revision
	// Refusal says why the spec cannot be rolled out; empty if it can.
	Refusal string
	// InvalidRevisions name the older revisions whose pods the API server refuses.
	InvalidRevisions sets.Set[string]
	// Diffs, if not nil, carries work over from one plan to the next.
	Diffs Diffs
	// Pulls is nil if the image controllers do not run.
	Pulls     *Pulls
	Admission Admission
	// ClearManagedFields says that the operator has asked for that.
	ClearManagedFields bool
}

// Verb is what an action does to its pod.
type Verb string

const (
	// Maintain makes the edits in Action.Upkeep.
	Maintain Verb = "Maintain"
	// Launch lets the next containers start.
	Launch Verb = "Launch"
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
	// Cause explains Recreate, Delete, and an UpdateInPlace that abandons an update.
	Cause string
	// Target is set for Advance and UpdateInPlace.
	Target inplace.Target
	// Upkeep is set for Maintain.
	Upkeep Upkeep
	// Launch is set for Launch.
	Launch *launchorder.Step
	// ClaimMark must be stored before a deletion.
	ClaimMark ClaimMark
	// OnlyIfUnchanged says that the action is within the budget only while the pod stays unavailable.
	OnlyIfUnchanged bool
}

// Creation is a pod to create.
type Creation struct {
	Revision *revision.Revision
	// ID is empty unless the pod takes over existing claims.
	ID       string
	Existing []*corev1.PersistentVolumeClaim
	// Surge marks a pod that goes again when the in-place rollout is over.
	Surge bool
	// FailedPredecessors counts the pods that failed in a row in this one's place.
	FailedPredecessors int
}

// Plan is the outcome of one pass.
type Plan struct {
	Actions   []Action
	Creations []Creation
	Claims    ClaimChanges
	PullJobs  PullJobs
	// ObsoleteRevisions are beyond the history limit.
	ObsoleteRevisions []*revision.Revision
	// PodsToDelete is what should remain of the spec's list.
	PodsToDelete []string
	// WakeAt is when to plan again even if nothing changes; zero for never.
	WakeAt time.Time

	status     v1alpha1.CloneSetStatus
	conditions conditionInputs
	inquiry    inquiry
}

// planner holds one pass's working state.
type planner struct {
	Snapshot
	now      time.Time
	selector labels.Selector
	limits   limits
	options  options
	hooks    hooks
	current  *revision.Revision
	// template is the template's revision. During a rollback, Update is the one that pods go to instead.
	template  *revision.Revision
	direction direction
	// updateImages are those that admission puts in the place of the update revision's, by container.
	updateImages map[string]string

	active   []*member
	finished []*corev1.Pod
	claims   claims
	budget   budget
	routes   map[*revision.Revision]*route
	admitted map[*revision.Revision]map[string]string
	images   map[string]parsedImage
	pulls    map[nodeAndContainer]clearance
	// imagesProven says that some pod runs the new images, and trialRunning that one is trying to.
	imagesProven, trialRunning bool
	plan                       Plan
}

// Make plans one pass.
func Make(snapshot Snapshot, now time.Time) Plan { return run(snapshot, now).plan }

func run(snapshot Snapshot, now time.Time) *planner {
	p := &planner{
		Snapshot: snapshot,
		now:      now,
		limits:   resolveLimits(&snapshot.Set.Spec),
		routes:   map[*revision.Revision]*route{},
		admitted: map[*revision.Revision]map[string]string{},
		images:   map[string]parsedImage{},
		pulls:    map[nodeAndContainer]clearance{},
	}
	p.plan.inquiry = inquiry{revisions: map[string]*revision.Revision{}, trials: map[string]Trial{}}
	if p.Diffs == nil {
		p.Diffs = Diffs{}
	}
	p.template, p.options = p.Update, readOptions(p.Set, p.limits)
	if p.Set.Spec.Lifecycle != nil {
		p.hooks = hooks(*p.Set.Spec.Lifecycle)
	}
	p.plan.conditions.limits, p.plan.conditions.refusal = p.limits, p.Refusal
	p.plan.PodsToDelete = p.Set.Spec.ScaleStrategy.PodsToDelete
	// Without a selector the spec is unreadable, and not even replicas can be trusted.
	selector, err := metav1.LabelSelectorAsSelector(p.Set.Spec.Selector)
	readable := err == nil && p.Set.Spec.Selector != nil
	if readable {
		p.selector = selector
	}
	p.current = p.stableRevision()

	strays := p.classify()
	if p.Set.Status.CurrentRevision == "" {
		p.current = cmp.Or(p.commonestOld(p.active), p.Update)
	}
	if p.Set.DeletionTimestamp == nil {
		if readable && p.limits.replicas <= mostReplicas {
			p.release(strays)
			p.surveyClaims()
			p.converge()
			p.tendClaims()
			p.pruneHistory()
			p.prunePodsToDelete()
		}
		p.tendTheRest()
		p.reportEdits()
	}
	p.summarize()
	return p
}

// converge spends the budget in order of precedence: what the user asked to delete, what
// is too many, what is out of date. Creation is independent, so it cannot block these.
func (p *planner) converge() {
	p.chooseDirection()
	if p.newPodOf(p.Update) != nil {
		p.updateImages = p.admittedImagesOf(p.Update)
	}
	p.revive()
	specified, core, extras := p.groups()
	p.budget = newBudget(p.limits, p.active)
	surge := p.surgeFor(core, extras)

	p.deleteReleased(len(core))
	p.deleteSpecified(specified)
	kept := p.scaleIn(core, len(core)-p.limits.replicas-surge.replacements)
	extras = p.dropExtras(extras, surge.extras)
	p.rollOut(kept)
	p.resolveObstacles(kept)
	p.pullAhead(kept)
	p.scaleOut(kept, len(core), surge, len(extras))
}

// TouchesOldPods reports whether the plan relies on the update revision to make good what
// it does to other pods. The API server should have accepted that revision's pod first.
func (p *Plan) TouchesOldPods() bool {
	if slices.ContainsFunc(p.Actions, func(a Action) bool { return a.Verb == Recreate || a.Verb == UpdateInPlace }) {
		return true
	}
	return p.status.UpdatedReplicas < p.status.Replicas && (p.moves() || len(p.PullJobs.Create)+len(p.PullJobs.Delete) > 0)
}

// moves reports whether the plan creates, deletes or starts to update a pod.
func (p *Plan) moves() bool {
	return len(p.Creations) > 0 || slices.ContainsFunc(p.Actions, func(a Action) bool {
		return a.Verb == UpdateInPlace || a.Verb == Recreate || a.Verb == Delete || a.Upkeep.prepares()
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
