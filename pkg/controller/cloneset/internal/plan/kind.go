package plan

import (
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// kind is what a CloneSet adds to a rollout: a gate for adopted pods, the user's order, and hooks.
type kind struct{ set *set }

// Gates implements rollout.Kind.
func (k kind) Gates() rollout.Gates { return rollout.Gates{k.set.restoreGate} }

// Reorder follows the user's priority, and then scatters.
func (k kind) Reorder(old, all rollout.Pods) (ordered rollout.Pods, strict bool) {
	strategy := &k.set.Spec.UpdateStrategy
	ordered = scatter(byPriority(old, strategy.PriorityStrategy), all, strategy.ScatterStrategy)
	return ordered, strategy.PriorityStrategy != nil || len(strategy.ScatterStrategy) > 0
}

// BeforeRestart runs the inPlaceUpdate hook.
func (k kind) BeforeRestart(pod *rollout.Pod) (rollout.Action, *rollout.Wait) {
	hook := k.set.hooks.InPlaceUpdate
	held := lifecycle.Holds(hook, pod.Pod)
	if held && pod.State == v1alpha1.LifecycleStatePreparingUpdate {
		return nil, &rollout.Wait{Reason: rollout.WaitForHook, KeepsHook: true}
	}
	// A hook's controller that has not finished with the last update must see this one begin.
	afterUpdate := pod.State == v1alpha1.LifecycleStateUpdated
	unfinished := afterUpdate && !lifecycle.Armed(hook, pod.Pod)
	if !held && !unfinished {
		return nil, nil
	}
	upkeep := upkeepToEnter(k.set.hooks, pod.Pod, v1alpha1.LifecycleStatePreparingUpdate)
	upkeep.Arm = afterUpdate
	return Maintain{Pod: pod.Pod, Upkeep: upkeep, OnlyIfUnchanged: pod.Health == rollout.Down}, nil
}

// HookDrains implements rollout.Kind.
func (k kind) HookDrains() bool { return lifecycle.MarksNotReady(k.set.hooks.InPlaceUpdate) }

// Replace runs the preDelete hook first.
func (k kind) Replace(pod *rollout.Pod, cause string) rollout.Action {
	return k.set.afterPreDeleteHook(pod, rollout.Recreate(deletionOf(pod, cause)))
}

// afterPreDeleteHook returns the deletion, or the action that begins the hook if that holds the pod.
func (s *set) afterPreDeleteHook(pod *rollout.Pod, deletion rollout.Action) rollout.Action {
	if !lifecycle.Holds(s.hooks.PreDelete, pod.Pod) {
		return deletion
	}
	upkeep := upkeepToEnter(s.hooks, pod.Pod, v1alpha1.LifecycleStatePreparingDelete)
	return Maintain{Pod: pod.Pod, Upkeep: upkeep, OnlyIfUnchanged: pod.Health == rollout.Down}
}

// deletionOf is conditional if it is free only because the pod is down. One in its hook was charged for on entering.
func deletionOf(pod *rollout.Pod, cause string) rollout.Delete {
	isFree := pod.Health == rollout.Down && !inPreDeleteHook(pod)
	return rollout.Delete{Pod: pod.Pod, Cause: cause, OnlyIfUnchanged: isFree}
}
