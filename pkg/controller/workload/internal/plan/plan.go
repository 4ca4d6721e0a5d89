// Package plan decides what to do with the pods of a Deployment, StatefulSet or DaemonSet that has opted in. It has no
// client and no clock: the same snapshot and time give the same plan.
//
// Package rollout updates the pods, as it does for any kind. This one adds what the built-in controllers leave to it,
// with one file for each kind. Start with Make.
package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

// Snapshot is all that a plan rests on. Nothing in it is changed, but for Diffs.
type Snapshot struct {
	Workload Workload
	// Status is that of the workload's RolloutState, as it is stored.
	Status berthv1alpha1.RolloutStateStatus
	// Pods are those that have the label berth.dev/in-place, terminating and finished ones too.
	Pods []*corev1.Pod
	// ReplicaSets are a Deployment's. Those from before it opted in are needed only while it is held.
	ReplicaSets []*appsv1.ReplicaSet
	History     revision.History
	// Refusal says why the template cannot be rolled out in place; empty if it can.
	Refusal string
	// Diffs, if not nil, carries work over from one plan to the next.
	Diffs rollout.Diffs
	// Pulls is nil if nobody serves ImagePullJobs.
	Pulls     *rollout.Pulls
	Admission rollout.Admission
	// ReadConfig, if set, gives the ConfigMaps and Secrets that an earlier plan has asked for.
	ReadConfig podconfig.Reader
	Steps      steps.Snapshot
}

// Update returns the revision of the workload's template, or nil if there is none yet.
func (s Snapshot) Update() *revision.Revision { return s.Workload.kind.updateRevision(s.History) }

// MayLackPods reports whether a StatefulSet or DaemonSet under OnDelete counts more pods than the snapshot has.
func (s Snapshot) MayLackPods() bool {
	w := s.Workload
	return w.Kind != apiobject.Deployment && w.wrongStrategy == "" && w.Observed && w.ReportedPods > len(s.Pods)
}

// With returns the snapshot with what dry runs have shown.
func (s Snapshot) With(answers rollout.Answerer) Snapshot {
	s.Admission = answers.Answers(readOptions(s.Workload).progressDeadline)
	s.Refusal = cmp.Or(s.Refusal, answers.Refusal())
	return s
}

// Plan is what one sync is to do. Any subset of it keeps the budget.
type Plan struct {
	// Actions has at most one for each pod: one of package rollout's, or an OpenGate.
	Actions  []rollout.Action
	PullJobs rollout.PullJobs
	// ObsoleteRevisions are a Deployment's that nothing needs any more.
	ObsoleteRevisions []*revision.Revision
	// Commit, if set, gives a Deployment's ReplicaSet the template that its pods now run.
	Commit *Commit
	// Release says to take Berth's pause, or what is left of its mark, off a Deployment.
	Release bool
	// CurrentRevision, if set, is what a StatefulSet's status.currentRevision should say.
	CurrentRevision string
	// ConfigObjects are the ConfigMaps and Secrets to watch.
	ConfigObjects []podconfig.Object
	// Canary is how far the workload has come in the steps of its RolloutPolicy, if it names one.
	Canary *steps.Canary
	// WakeAt is when to plan again even if nothing changes; zero for never.
	WakeAt time.Time
	// KeepManagedFields says that the workload asks for that, whatever the operator does.
	KeepManagedFields bool

	summary summary
	rollout *rollout.Rollout
}

// Make plans one sync.
func Make(snapshot Snapshot, now time.Time) Plan {
	f := gatherFacts(snapshot, now)
	goal := chooseGoal(f)
	deadline := checkDeadline(f, goal)
	r := rollout.New(f.workload, rules{f}, goal, f.active)
	b := rollout.NewBuilder(goal, f.staying, now)
	queue := r.Queue(f.staying)

	plan := Plan{rollout: r, Canary: f.canary, KeepManagedFields: f.options.keepManagedFields}
	notInPlace := whyNotInPlace(f, r, deadline)
	switch {
	case deadline.returningTo != nil && !goal.IsRollback():
		// The rollback begins once this plan's status is stored. Until then no further pod gets the template.
		takeBackStuckUpdates(b, f, *goal, f.staying)
	case notInPlace == "":
		replaceBrokenPods(b, f)
		r.UpdatePods(b, queue)
		plan.Commit, plan.Release = finishHold(b, f)
	default:
		plan.Release = handOver(b, f, r, deadline)
	}

	// A StatefulSet's controller deletes no pod beyond its replicas while one within them is broken.
	if f.Workload.Kind == apiobject.StatefulSet {
		takeBackStuckUpdates(b, f, *goal, f.active.Filter(func(pod *rollout.Pod) bool { return !f.stays(pod) }))
	}

	// Nothing from here on needs the budget.
	plan.PullJobs = r.Images.PlanJobs(b, queue, f.Workload.Kind.ControllerRef(f.Workload))
	r.AdvancePods(b, openUnsetGate)
	r.AwaitAvailability(b)
	rollout.ReportEdits(b, f.staying)
	rollout.ReportRestarts(b, f.staying)
	f.canary.MarkPods(b, f.podsWithTracks())
	f.canary.Await(b)
	plan.Actions = b.Actions()
	plan.ConfigObjects = f.workload.Configuration.Objects()
	plan.ObsoleteRevisions = obsoleteRevisions(f, goal)
	plan.CurrentRevision = currentRevisionToStore(f)

	plan.summary = summary{
		facts:       f,
		goal:        goal,
		deadline:    deadline,
		waits:       b.Waits(),
		notInPlace:  notInPlace,
		handingOver: notInPlace != "" && plan.Release,
	}
	alarm := deadline.alarm
	alarm.At(b.WakeAt())
	plan.WakeAt = alarm.Earliest()
	return plan
}

// takeBackStuckUpdates plans as under a pause: no update starts, and one that cannot complete is taken back.
func takeBackStuckUpdates(b *rollout.Builder, f *facts, goal rollout.Goal, pods rollout.Pods) {
	goal.Paused = true
	rollout.New(f.workload, rules{f}, &goal, f.active).UpdatePods(b, rollout.Queue{All: pods})
}

// Questions returns what the plan rests on and only the API server can tell.
func (p *Plan) Questions() rollout.Questions {
	questions := p.summary.workload.Inquiry.Questions()
	// With no budget, only a dry run can show that a pod needs no more than its label.
	lacksBudget := p.summary.goal.Limits.MaxUnavailable == 0 && p.summary.hasOldPods()
	questions.Due = questions.Due || p.TouchesOldPods() || lacksBudget
	return questions
}

// TouchesOldPods reports whether the plan relies on the template to make good what happens to other pods.
func (p *Plan) TouchesOldPods() bool {
	if slices.ContainsFunc(p.Actions, rollout.ChangesRevision) {
		return true
	}
	changesPulls := len(p.PullJobs.Create)+len(p.PullJobs.Delete) > 0
	return p.summary.hasOldPods() && (changesPulls || p.Release)
}
