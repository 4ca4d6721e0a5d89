package plan

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

func revisionsOf(snapshot Snapshot) rollout.Revisions {
	lastAvailable := snapshot.History.Named(snapshot.Set.Status.LastAvailableRevision)
	return rollout.Revisions{
		History:       snapshot.History,
		Template:      snapshot.Update,
		Stable:        stableRevision(snapshot, lastAvailable),
		LastAvailable: lastAvailable,
		Invalid:       snapshot.InvalidRevisions,
	}
}

// stableRevision returns the revision that a rollout comes from, and that a revert or a rollback goes back to.
//
// That is status.currentRevision, which however has to follow the pods. Once a broken v2 has reached
// all of them it names v2, and only status.lastAvailableRevision remembers v1.
func stableRevision(snapshot Snapshot, lastAvailable *revision.Revision) *revision.Revision {
	template := snapshot.Update
	current := snapshot.History.Named(snapshot.Set.Status.CurrentRevision)
	if lastAvailable == nil || lastAvailable == current || len(snapshot.Pods) == 0 {
		return cmp.Or(current, template)
	}
	if current == nil || current == template || lastAvailable == template {
		return lastAvailable
	}
	currentServes := slices.ContainsFunc(snapshot.Pods, func(pod *corev1.Pod) bool {
		return pod.Labels[appsv1.ControllerRevisionHashLabelKey] == current.Name &&
			podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
	})
	if currentServes {
		return current
	}
	return lastAvailable
}

// runs matches the pods of a revision.
func runs(r *revision.Revision) func(*rollout.Pod) bool {
	return func(pod *rollout.Pod) bool { return pod.Revision == r }
}

// commonestOld returns the revision other than target that most pods run, or nil. The newer wins a tie.
func (s *set) commonestOld(pods rollout.Pods, target *revision.Revision) *revision.Revision {
	counts := map[*revision.Revision]int{}
	for _, pod := range pods {
		counts[pod.Revision]++
	}
	var commonest *revision.Revision
	most := 1
	for _, r := range s.revisions().History {
		if r != target && s.revisions().Buildable(r) && counts[r] >= most {
			commonest, most = r, counts[r]
		}
	}
	return commonest
}

// isRolledOut reports whether the set has its pods, all updated and ready.
func isRolledOut(set *set, goal *rollout.Goal, status *v1alpha1.CloneSetStatus) bool {
	if goal.IsRollback() || goal.Target == nil || goal.Refusal != "" {
		return false
	}
	return status.UpdatedReplicas == status.Replicas && int(status.UpdatedReadyReplicas) >= set.limits.Replicas
}

// currentRevisionName names a revision that some pod runs, if there is a pod:
// Kruise Rollouts points the stable Service at it.
func currentRevisionName(set *set, goal *rollout.Goal, active rollout.Pods, status *v1alpha1.CloneSetStatus) string {
	if isRolledOut(set, goal, status) {
		return status.UpdateRevision
	}
	stable := ""
	if r := set.revisions().Stable; r != nil {
		stable = r.Name
	}
	if len(active) == 0 {
		return stable
	}

	counts := map[string]int{}
	for _, pod := range active {
		counts[pod.RevisionName()]++
	}
	delete(counts, "")
	if stable == set.Status.LastAvailableRevision && counts[stable] > 0 {
		return stable
	}
	if counts[set.Status.CurrentRevision] > 0 {
		return set.Status.CurrentRevision
	}
	if len(counts) > 1 {
		delete(counts, status.UpdateRevision)
	}
	return rollout.Commonest(counts)
}

func (s *summary) lastAvailableRevisionName(goal *rollout.Goal) string {
	set, status := s.set, &s.status
	allAvailable := status.Replicas > 0 && status.UpdatedAvailableReplicas == status.Replicas
	if allAvailable && isRolledOut(set, goal, status) && !s.canary.JudgesTemplate() {
		return status.UpdateRevision
	}
	stored, stable := set.Status.LastAvailableRevision, set.revisions().Stable
	if stored != "" || stable == nil || stable == set.revisions().Template {
		return stored
	}
	// A set that is taken over in mid-rollout has none yet, and would lose its way back with its last old pod.
	stablePods := s.pods.active.Filter(runs(stable))
	if len(stablePods) == 0 || stablePods.Any((*rollout.Pod).IsUnavailable) {
		return ""
	}
	return stable.Name
}

// abandonedRevisions names the other revisions that pods run after the template has gone back to the stable one.
func abandonedRevisions(set *set, active rollout.Pods) []string {
	template := set.revisions().Template
	if template == nil || template != set.revisions().Stable {
		return nil
	}
	// The template also stands in for a stable revision that is missing, which is no revert.
	if template.Name != set.Status.CurrentRevision && template.Name != set.Status.LastAvailableRevision {
		return nil
	}
	names := sets.New[string]()
	for _, pod := range active {
		if pod.Revision != template {
			names.Insert(pod.RevisionName())
		}
	}
	return sets.List(names)
}
