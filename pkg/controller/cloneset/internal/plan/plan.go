// Package plan decides what to do with a CloneSet's pods. It has no client and no clock: the same snapshot and time
// give the same plan.
//
// Package rollout updates the pods, as it does for any kind. This one adds what is a CloneSet's alone: its goal,
// scaling, surge, hooks, claims and status. Start with Make.
package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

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
	Diffs rollout.Diffs
	// Pulls is nil if the image controllers do not run.
	Pulls     *rollout.Pulls
	Admission rollout.Admission
	// ReadConfig, if set, gives the ConfigMaps and Secrets that an earlier plan has asked for.
	ReadConfig podconfig.Reader
	Steps      steps.Snapshot
}

// Plan is what one sync is to do. Any subset of it keeps the budgets.
type Plan struct {
	// Actions has at most one for each pod: one of package rollout's, a Maintain or a Release.
	Actions   []rollout.Action
	Creations []Creation
	Claims    ClaimChanges
	PullJobs  rollout.PullJobs
	// ObsoleteRevisions are beyond the history limit.
	ObsoleteRevisions []*revision.Revision
	// PodsToDelete is what should remain of the spec's list.
	PodsToDelete []string
	// ConfigObjects are the ConfigMaps and Secrets to watch.
	ConfigObjects []podconfig.Object
	// Canary is how far the set has come in the steps of its RolloutPolicy, if it names one.
	Canary *steps.Canary
	// Waits say why the rest is not done now.
	Waits []rollout.Wait
	// WakeAt is when to plan again even if nothing changes; zero for never.
	WakeAt time.Time

	// Now is the time for which the plan was made.
	Now time.Time
	// KeepManagedFields says that the set asks for that, whatever the operator does.
	KeepManagedFields bool

	summary summary
	rollout *rollout.Rollout
}

// Make plans one sync. Each phase returns a value or adds to the builder, and changes no earlier value.
func Make(snapshot Snapshot, now time.Time) Plan {
	set, pods := classify(snapshot, now)
	if !set.mayScaleAndUpdate() {
		return makeUpkeepPlan(set, pods)
	}
	claims := surveyClaims(set, pods)
	pods = pods.withSpecified(claims.podsThatLostOne())
	canary := followSteps(set, pods, claims)
	goal := canary.Limit(*chooseGoal(set, pods, claims))

	r := rollout.New(set.workload, kind{set}, goal, pods.active)
	b := rollout.NewBuilder(goal, pods.active, now)

	// Settle which pods count.
	releaseStrays(b, pods.strays)
	pods = pods.withStaying(cancelDeletions(b, set, r, pods))
	groups := groupPods(set, pods, claims)
	surge := surgeFor(r, groups, claims)

	// Spend the budget in order of precedence: what is leaving, what the user asked to delete,
	// what is too many, what is out of date.
	scaleIn := scaleIn{set: set, goal: goal, claims: claims}
	scaleIn.deleteAfterHook(b, pods, len(groups.core))
	scaleIn.deleteSpecified(b, groups.specified)
	kept := scaleIn.deleteExcess(b, groups.core, goal.Limits.Replicas+surge.replacements)
	extras := scaleIn.deleteExtras(b, groups.extras, surge.extras)
	queue := r.Queue(kept)
	r.UpdatePods(b, queue)

	// Nothing from here on needs the budget, so nothing above can block it.
	plan := Plan{Canary: canary}
	plan.PullJobs = r.Images.PlanJobs(b, queue, apiobject.CloneSet.ControllerRef(set.CloneSet))
	scaleOut := scaleOut{set: set, goal: goal, claims: claims, pods: pods, queue: queue}
	plan.Creations = scaleOut.createMissing(b, surge.missing(goal, groups), surge.extras-len(extras))
	maintainPods(b, set, r, pods, groups.extras)
	canary.MarkPods(b, pods.active.Filter(isScheduled))
	plan.Claims = claims.changes(pods, b.Actions())
	plan.ObsoleteRevisions = obsoleteRevisions(set, goal, pods, plan.Creations)
	plan.PodsToDelete = remainingPodsToDelete(set, pods)

	workRemains := len(queue.Due) > 0 || len(groups.extras) > 0
	return finish(plan, b, set, r, pods, workRemains)
}

// makeUpkeepPlan serves a set that is being deleted, or whose spec cannot be trusted.
func makeUpkeepPlan(set *set, pods pods) Plan {
	goal := templateGoal(set)
	r := rollout.New(set.workload, kind{set}, goal, pods.active)
	b := rollout.NewBuilder(goal, pods.active, set.now)
	if set.DeletionTimestamp == nil {
		maintainPods(b, set, r, pods, nil)
	}
	plan := Plan{PodsToDelete: set.Spec.ScaleStrategy.PodsToDelete, Canary: steps.Unchanged(set.snapshot.Steps)}
	return finish(plan, b, set, r, pods, false)
}

// finish adds what the builder has collected, and the status.
func finish(plan Plan, b *rollout.Builder, set *set, r *rollout.Rollout, pods pods, workRemains bool) Plan {
	r.AwaitAvailability(b)
	plan.Canary.ReportPartition(b, set.limits.partition)
	rollout.ReportRestarts(b, pods.active.Filter(pods.stays))
	plan.Canary.Await(b)
	plan.ConfigObjects = set.workload.Configuration.Objects()
	plan.Actions = b.Actions()
	plan.Waits = b.Waits()
	plan.Now = set.now
	plan.KeepManagedFields = set.options.keepManagedFields
	plan.rollout = r
	plan.summary = summarize(&plan, set, pods, workRemains || plan.movesPods())

	alarm := plan.summary.alarm
	alarm.At(b.WakeAt())
	plan.WakeAt = alarm.Earliest()
	return plan
}

// Questions returns what the plan rests on and only the API server can tell.
func (p *Plan) Questions() rollout.Questions {
	questions := p.summary.set.workload.Inquiry.Questions()
	questions.Due = questions.Due || p.TouchesOldPods()
	return questions
}

// TouchesOldPods reports whether the plan relies on the update revision to make good what
// it does to other pods. The API server should have accepted that revision's pod first.
func (p *Plan) TouchesOldPods() bool {
	if slices.ContainsFunc(p.Actions, rollout.ChangesRevision) {
		return true
	}
	hasOldPods := p.summary.status.UpdatedReplicas < p.summary.status.Replicas
	changesPulls := len(p.PullJobs.Create)+len(p.PullJobs.Delete) > 0
	return hasOldPods && (p.movesPods() || changesPulls)
}

// movesPods reports whether the plan creates, deletes or starts to update a pod.
func (p *Plan) movesPods() bool {
	return len(p.Creations) > 0 || slices.ContainsFunc(p.Actions, movesPod)
}

// UpkeepOnly returns the plan without any change to pods or claims but what keeps the pods in service.
func (p Plan) UpkeepOnly() Plan {
	p.Creations = nil
	p.Claims = ClaimChanges{}
	p.Actions = slices.DeleteFunc(slices.Clone(p.Actions), func(action rollout.Action) bool {
		_, releases := action.(Release)
		return releases || movesPod(action)
	})
	return p
}
