package lifecycle

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// hold is an entry in the message of the KruisePodReady condition.
type hold struct {
	UserAgent string `json:"userAgent"`
	Key       string `json:"key"`
}

var (
	updateHold = hold{UserAgent: "Lifecycle", Key: "preUpdateHook"}
	deleteHold = hold{UserAgent: "Lifecycle", Key: "preDeleteHook"}
)

// podReadyCondition returns the KruisePodReady condition that a pod in this state should have.
// Since the hooks' holds follow from the state, none can be left behind. Those of others stay.
func (h Hooks) podReadyCondition(
	pod *corev1.Pod, state v1alpha1.LifecycleState,
) (condition corev1.PodCondition, changed bool) {
	stored := storedHolds(pod)
	wanted := slices.DeleteFunc(slices.Clone(stored), func(h hold) bool { return h == updateHold || h == deleteHold })
	switch {
	case state == v1alpha1.LifecycleStatePreparingDelete && MarksNotReady(h.PreDelete):
		wanted = append(wanted, deleteHold)
	case state == v1alpha1.LifecycleStatePreparingUpdate && MarksNotReady(h.InPlaceUpdate):
		wanted = append(wanted, updateHold)
	case state == v1alpha1.LifecycleStateUpdating && slices.Contains(stored, updateHold):
		wanted = append(wanted, updateHold)
	}

	isNew := func(h hold) bool { return !slices.Contains(stored, h) }
	return conditionOf(wanted), len(wanted) != len(stored) || slices.ContainsFunc(wanted, isNew)
}

// HasUpdateHold reports whether the inPlaceUpdate hook keeps the pod out of service.
func HasUpdateHold(pod *corev1.Pod) bool { return slices.Contains(storedHolds(pod), updateHold) }

// EndUpdateHold takes that hold off a copy of a pod, whose state stays.
func EndUpdateHold(pod *corev1.Pod, now time.Time) {
	others := slices.DeleteFunc(storedHolds(pod), func(h hold) bool { return h == updateHold })
	podstate.ReplaceCondition(pod, conditionOf(others), now)
}

func conditionOf(holds []hold) corev1.PodCondition {
	condition := corev1.PodCondition{Type: v1alpha1.KruisePodReady, Status: corev1.ConditionTrue}
	if len(holds) > 0 {
		text, _ := json.Marshal(holds) // plain strings always encode
		condition.Status = corev1.ConditionFalse
		condition.Message = string(text)
	}
	return condition
}

func storedHolds(pod *corev1.Pod) []hold {
	condition := podstate.Condition(pod, v1alpha1.KruisePodReady)
	if condition == nil || condition.Message == "" {
		return nil
	}
	var holds []hold
	_ = json.Unmarshal([]byte(condition.Message), &holds) // other text lists no holds
	return holds
}
