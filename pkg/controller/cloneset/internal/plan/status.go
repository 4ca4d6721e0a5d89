package plan

import (
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

// summary describes the snapshot, not the state that the plan's actions lead to. With
// the outcome of those actions, it is all that the conditions follow from.
type summary struct {
	set    *set
	pods   pods
	canary *steps.Canary
	// status lacks only the conditions.
	status v1alpha1.CloneSetStatus
	// workRemains says that some pod has yet to be created, deleted or updated.
	workRemains bool
	obstacles
	stall rollout.Stall
	// abandoned are the revisions that pods still run after the template was reverted.
	abandoned []string
	deadline  deadline
	// alarm is when time alone changes any of this.
	alarm timing.Alarm
}

func summarize(plan *Plan, set *set, pods pods, workRemains bool) summary {
	goal := plan.rollout.Goal
	s := summary{set: set, pods: pods, canary: plan.Canary, obstacles: obstaclesIn(plan.Waits)}
	s.status = countPods(set, pods.active)
	s.status.CurrentRevision = currentRevisionName(set, goal, pods.active, &s.status)
	s.status.LastAvailableRevision = s.lastAvailableRevisionName(goal)
	s.abandoned = abandonedRevisions(set, pods.active)

	podsToGo := pods.specified.Len() + pods.leaving.Len()
	s.workRemains = workRemains || podsToGo > 0 || len(pods.active) != set.limits.Replicas

	s.stall = rollout.Stall{Message: s.backingOff}
	if s.backingOff == "" {
		s.stall = rollout.FindStall(goal, pods.active, set.now)
	}

	s.deadline = s.checkDeadline(goal)
	s.status.LastProgressTime = s.deadline.lastProgress
	s.status.RolledBackRevision = s.deadline.rolledBack

	s.alarm.At(s.stall.RecheckAt)
	s.alarm.WaitUntil(s.deadline.at, set.now)
	return s
}

// countPods counts against the template, also during a rollback.
func countPods(set *set, active rollout.Pods) v1alpha1.CloneSetStatus {
	template := set.revisions().Template
	counts := rollout.CountPods(active, template)
	status := v1alpha1.CloneSetStatus{
		ObservedGeneration:       set.Generation,
		CollisionCount:           set.Status.CollisionCount,
		Replicas:                 counts.Replicas,
		ReadyReplicas:            counts.Ready,
		AvailableReplicas:        counts.Available,
		UpdatedReplicas:          counts.Updated,
		UpdatedReadyReplicas:     counts.UpdatedReady,
		UpdatedAvailableReplicas: counts.UpdatedAvailable,
		ExpectedUpdatedReplicas:  int32(set.limits.Replicas - set.limits.partition),
		Configuration:            set.workload.Configuration.Status(active),
	}
	if set.selector != nil {
		status.LabelSelector = set.selector.String()
	}
	if template != nil {
		status.UpdateRevision = template.Name
	}
	return status
}

// atTarget reports whether the controller has updated all the pods that it may, and they are available.
func (s *summary) atTarget() bool {
	status := &s.status
	if s.workRemains || status.UpdatedAvailableReplicas < status.UpdatedReplicas {
		return false
	}
	return s.set.updatesOnDelete() || status.UpdatedReplicas >= status.ExpectedUpdatedReplicas
}

func (s *set) updatesOnDelete() bool {
	return s.Spec.UpdateStrategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType
}
