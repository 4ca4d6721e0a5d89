package plan

import (
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// chooseGoal says where the pods go: to the template, unless a rollback is under way.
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
	// Another controller scales in. Until it has, the pods above replicas are no extra budget.
	goal.Limits.Replicas = max(f.desired, len(f.staying))
	goal.Limits.Vacant = goal.Limits.Replicas - len(f.staying)

	if revisions.Template != nil && revisions.Template == revisions.Stable {
		goal.Reason = rollout.StableTemplate
	}
	if fallback := f.fallback(); fallback != nil && f.Status.RolledBackRevision == revisions.Template.Name {
		goal.Reason = rollout.AutoRollback
		goal.Target = fallback
		goal.Refusal = ""
		// A held Deployment's ReplicaSet still makes pods of the fallback. The other kinds make them of the template.
		if f.Workload.Kind != apiobject.Deployment {
			goal.Strategy = rollout.InPlaceOnly
		}
	}
	if !f.mayUpdatePods() {
		goal.Strategy = rollout.OnDelete
	}
	return goal
}

// mayUpdatePods is false if the pods are another controller's to update, or the budget is not known.
// A held Deployment with a bad budget is handed over, and still pulls first.
func (f *facts) mayUpdatePods() bool {
	budgetIsKnown := f.options.badBudget == "" || (f.Workload.Held() && f.Status.RolledBackRevision == "")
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
