package plan

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Maintain brings a pod's bookkeeping up to date, or has it enter a hook.
type Maintain struct {
	Pod    *corev1.Pod
	Upkeep Upkeep
	// OnlyIfUnchanged says that the action is within the budget only while the pod stays unavailable.
	OnlyIfUnchanged bool
}

// Release gives up a pod that has left the selector.
type Release struct {
	Pod *corev1.Pod
}

// Subject implements rollout.Action.
func (a Maintain) Subject() *corev1.Pod { return a.Pod }

// Subject implements rollout.Action.
func (a Release) Subject() *corev1.Pod { return a.Pod }

// movesPod reports whether the action deletes or updates its pod, or has it enter the hook before that.
func movesPod(action rollout.Action) bool {
	switch action := action.(type) {
	case rollout.Delete:
		return true
	case Maintain:
		return action.Upkeep.entersHook()
	default:
		return rollout.ChangesRevision(action)
	}
}
