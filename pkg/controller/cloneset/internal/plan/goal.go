package plan

import (
	"cmp"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// chooseGoal says where the pods go: to the template, unless a rollback is under way.
func chooseGoal(set *set, pods pods, claims *claims) *rollout.Goal {
	goal := templateGoal(set)
	revisions := set.revisions()

	if fallback := set.fallback(); fallback != nil && set.Status.RolledBackRevision == revisions.Template.Name {
		// The partition is ignored: no pod may stay on a revision that timed out.
		return goal.ReturningTo(fallback, 0, rollout.AutoRollback)
	}
	if !set.mayRollBackToPartition() {
		return goal
	}

	// With replicas=5, partition=4 and three updated pods, two are in excess. The third is the one that stays "old".
	core := groupPods(set, pods, claims).core
	excess := core.Count(goal.IsUpdated) - (set.limits.Replicas - set.limits.partition)
	if excess <= 0 {
		return goal
	}
	notStable := core.Count(func(pod *rollout.Pod) bool { return pod.Revision != revisions.Stable })
	return goal.ReturningTo(revisions.Stable, notStable-excess, rollout.PartitionRollback)
}

// templateGoal is what the spec asks for.
func templateGoal(set *set) *rollout.Goal {
	revisions := set.revisions()
	goal := &rollout.Goal{
		Reason:   rollout.NewTemplate,
		Target:   revisions.Template,
		KeepOld:  set.limits.partition,
		Limits:   set.limits.Limits,
		Strategy: strategyOf(set.Spec.UpdateStrategy.Type),
		Paused:   set.Spec.UpdateStrategy.Paused,
		Refusal:  set.snapshot.Refusal,
	}
	if revisions.Template == revisions.Stable {
		goal.Reason = rollout.StableTemplate
	}
	goal.HasSubstitute = goal.Target != nil && goal.Target != revisions.Stable && revisions.Buildable(revisions.Stable)
	return goal
}

func strategyOf(strategy v1alpha1.CloneSetUpdateStrategyType) rollout.Strategy {
	switch strategy {
	case v1alpha1.RecreateCloneSetUpdateStrategyType, "":
		return rollout.ReCreate
	case v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType:
		return rollout.InPlaceOnly
	case v1alpha1.OnDeleteCloneSetUpdateStrategyType:
		return rollout.OnDelete
	default:
		return rollout.InPlaceIfPossible
	}
}

// fallback returns the revision that an automatic rollback would go to, or nil.
func (s *set) fallback() *revision.Revision {
	revisions := s.revisions()
	if !s.options.autoRollback || revisions.Template == nil {
		return nil
	}
	fallback := revisions.History.Named(cmp.Or(s.Status.LastAvailableRevision, s.Status.CurrentRevision))
	if fallback == revisions.Template || !revisions.Buildable(fallback) {
		return nil
	}
	return fallback
}

// mayRollBackToPartition reports whether raising the partition returns updated pods to the stable revision.
func (s *set) mayRollBackToPartition() bool {
	revisions := s.revisions()
	inRollout := revisions.Template != nil && revisions.Template != revisions.Stable
	wanted := s.options.partitionRollback && s.limits.partition > 0
	return wanted && inRollout && revisions.Buildable(revisions.Stable)
}
