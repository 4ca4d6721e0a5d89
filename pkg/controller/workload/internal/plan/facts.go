package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

// facts are a snapshot, resolved. They do not change once gatherFacts has returned them.
type facts struct {
	Snapshot
	now      time.Time
	options  options
	workload rollout.Workload
	// desired is the number of pods that the workload should have.
	desired     int
	replicaSets replicaSets
	// hasOldReplicaSet says that an active one has another template than its Deployment.
	hasOldReplicaSet bool
	// active are the pods that run. Staying leaves out those that their own controller is about to delete.
	active, staying rollout.Pods
	// counts are of the active pods.
	counts rollout.Counts
	canary *steps.Canary
}

func gatherFacts(snapshot Snapshot, now time.Time) *facts {
	update := snapshot.Update()
	f := &facts{
		Snapshot:    snapshot,
		now:         now,
		options:     readOptions(snapshot.Workload),
		desired:     int(snapshot.Workload.replicas),
		replicaSets: surveyReplicaSets(snapshot, update),
	}
	f.hasOldReplicaSet = slices.ContainsFunc(f.replicaSets, func(rs replicaSet) bool {
		return !SameTemplate(&rs.Spec.Template, snapshot.Workload.Template)
	})
	f.workload = rollout.Workload{
		Now:                now,
		Revisions:          f.revisions(update),
		Limits:             f.options.limits,
		Options:            f.options.Options,
		RevisionOf:         f.revisionOf,
		Policy:             Policy(),
		MayLackGate:        snapshot.Workload.Kind != apiobject.Deployment,
		KeepsNodes:         snapshot.Workload.Kind == apiobject.DaemonSet,
		InPlaceOnlyBecause: "a new pod would get the template that has failed, so revert that",
		Pulls:              snapshot.Pulls,
		Inquiry:            rollout.NewInquiry(snapshot.Admission),
		Diffs:              snapshot.Diffs,
	}
	if f.workload.Diffs == nil {
		f.workload.Diffs = rollout.Diffs{}
	}
	f.workload.Options.RestartOn = annotationKeys(snapshot.History)

	isInactive := func(pod *corev1.Pod) bool { return !podstate.Active(pod) }
	active := slices.DeleteFunc(slices.Clone(snapshot.Pods), isInactive)
	f.workload.Configuration = f.workload.SurveyConfiguration(rollout.ConfigInput{
		Namespace: snapshot.Workload.GetNamespace(),
		Template:  snapshot.Workload.Template,
		Stored:    snapshot.Status.Configuration,
		Read:      snapshot.ReadConfig,
	}, active)
	f.active = f.workload.Classify(active)
	f.staying = f.active.Filter(f.stays)
	f.counts = rollout.CountPods(f.active, f.workload.Revisions.Template)
	f.canary = f.followSteps()
	return f
}

// replicas allows for another controller's scaling in. Until that is done, the pods above replicas are no extra budget.
func (f *facts) replicas() int { return max(f.desired, len(f.staying)) }

func (f *facts) revisions(update *revision.Revision) rollout.Revisions {
	revisions := rollout.Revisions{History: f.History, Template: update}
	revisions.LastAvailable = f.History.Named(f.Status.LastAvailableRevision)
	revisions.Stable = revisions.LastAvailable
	if len(f.replicaSets) == 1 {
		revisions.Stable = f.replicaSets[0].revision
	}
	return revisions
}

func (f *facts) revisionOf(pod *corev1.Pod) *revision.Revision {
	if labelled := f.History.Named(rollout.RevisionLabel(pod)); labelled != nil {
		return labelled
	}
	return f.replicaSets.madeFrom(pod)
}

// annotationKeys lists those of all templates. A change of any restarts the containers, as a new pod would have.
func annotationKeys(history revision.History) []string {
	keys := sets.New[string]()
	for _, r := range history {
		if r.Template != nil {
			keys = keys.Union(sets.KeySet(r.Template.Annotations))
		}
	}
	return sets.List(keys)
}

func (f *facts) stays(pod *rollout.Pod) bool {
	switch kind := f.Workload.kind.(type) {
	case deployment:
		return f.replicaSets.of(pod.Pod) != nil
	case statefulSet:
		return kind.keeps(pod)
	default:
		return true
	}
}

func (f *facts) isOld(pod *rollout.Pod) bool {
	return pod.Revision == nil || pod.Revision != f.workload.Revisions.Template
}

func (f *facts) hasOldPods() bool { return f.staying.Any(f.isOld) }

// hasPodsToChange reports whether some pod is old, or has yet to restart for another cause.
func (f *facts) hasPodsToChange() bool {
	return f.hasOldPods() || f.staying.Any((*rollout.Pod).AwaitsRestart)
}

// paused reports whether a user has paused the rollout.
func (f *facts) paused() bool {
	return f.options.paused || (f.Workload.stopped() && !f.Workload.Held())
}

// rolling reports whether a Deployment's own controller is replacing the pods.
func (f *facts) rolling() bool { return !f.Workload.stopped() && f.awaitsRollingUpdate() }

// awaitsRollingUpdate reports whether a Deployment has a ReplicaSet of another template. Only its status shows one from
// before it opted in.
func (f *facts) awaitsRollingUpdate() bool {
	d, isDeployment := f.Workload.kind.(deployment)
	return isDeployment && (d.reportsOldPods() || f.hasOldReplicaSet)
}

// isScaled reports whether the workload's controller has no pod to create or to delete.
func (f *facts) isScaled() bool { return len(f.active) == f.desired && len(f.staying) == f.desired }

// complete reports whether the workload has its pods, all updated and available, and nothing else is to come.
func (f *facts) complete() bool {
	hasItsPods := f.isScaled() && int(f.counts.UpdatedAvailable) == f.desired
	settled := f.Workload.Observed && !f.Workload.Held() && !f.awaitsRollingUpdate()
	return hasItsPods && settled && !f.canary.Unfinished() && f.workload.Revisions.Template != nil
}
