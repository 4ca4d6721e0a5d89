package plan

import (
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// chooseGoal says where the pods go: to the template, unless a step or a rollback says otherwise.
func chooseGoal(f *facts) *rollout.Goal {
	revisions := f.workload.Revisions
	goal := &rollout.Goal{
		Reason:   rollout.NewTemplate,
		Target:   revisions.Template,
		Limits:   f.options.limits,
		Strategy: rollout.InPlaceIfPossible,
		Paused:   f.paused(),
		Refusal:  f.Refusal,
	}
	goal.Limits.Replicas = f.replicas()
	goal.Limits.Vacant = goal.Limits.Replicas - len(f.staying)

	if revisions.Template != nil && revisions.Template == revisions.Stable {
		goal.Reason = rollout.StableTemplate
	}
	if fallback := f.fallback(); fallback != nil && f.Status.RolledBackRevision == revisions.Template.Name {
		goal = goal.ReturningTo(fallback, 0, rollout.AutoRollback)
	}
	goal = f.canary.Limit(*goal)
	// A held Deployment's ReplicaSet still makes pods of the stable revision. The other kinds use the template.
	if goal.IsRollback() && f.Workload.Kind != apiobject.Deployment {
		goal.Strategy = rollout.InPlaceOnly
	}
	if !f.mayUpdatePods(goal.IsRollback()) {
		goal.Strategy = rollout.OnDelete
	}
	return goal
}

// mayUpdatePods is false if the pods are another controller's to update, or the budget is not known.
// A held Deployment with a bad budget is handed over, and still pulls first.
func (f *facts) mayUpdatePods(rollsBack bool) bool {
	budgetIsKnown := f.options.badBudget == "" || (f.Workload.Held() && !rollsBack)
	return f.Workload.wrongStrategy == "" && !f.rolling() && budgetIsKnown
}

// fallback returns the revision that an automatic rollback would go to, or nil.
func (f *facts) fallback() *revision.Revision {
	revisions := f.workload.Revisions
	inBerthsHands := f.Workload.Kind != apiobject.Deployment || (f.Workload.stopped() && len(f.replicaSets) == 1)
	if !f.options.autoRollback || !inBerthsHands || revisions.Template == nil {
		return nil
	}
	if revisions.Stable == revisions.Template || !revisions.Buildable(revisions.Stable) {
		return nil
	}
	return revisions.Stable
}
