package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// hooks are a set's lifecycle hooks; any may be nil.
type hooks v1alpha1.Lifecycle

// holds reports whether the pod has any of the hook's marks.
func holds(hook *v1alpha1.LifecycleHook, pod *corev1.Pod) bool {
	present, _ := marks(hook, pod)
	return present > 0
}

// armed reports whether the pod has all of the hook's marks, as it does if there is no hook.
func armed(hook *v1alpha1.LifecycleHook, pod *corev1.Pod) bool {
	present, all := marks(hook, pod)
	return present == all
}

func marks(hook *v1alpha1.LifecycleHook, pod *corev1.Pod) (present, all int) {
	if hook == nil {
		return 0, 0
	}
	for key, wanted := range hook.LabelsHandler {
		if value, found := pod.Labels[key]; found && value == wanted {
			present++
		}
	}
	for _, finalizer := range hook.FinalizersHandler {
		if slices.Contains(pod.Finalizers, finalizer) {
			present++
		}
	}
	return present, len(hook.LabelsHandler) + len(hook.FinalizersHandler)
}

func arm(hook *v1alpha1.LifecycleHook, pod *corev1.Pod) {
	maps.Copy(pod.Labels, hook.LabelsHandler)
	for _, finalizer := range hook.FinalizersHandler {
		if !slices.Contains(pod.Finalizers, finalizer) {
			pod.Finalizers = append(pod.Finalizers, finalizer)
		}
	}
}

func marksNotReady(hook *v1alpha1.LifecycleHook) bool { return hook != nil && hook.MarkPodNotReady }

func stateOf(pod *corev1.Pod) v1alpha1.LifecycleState {
	return v1alpha1.LifecycleState(pod.Labels[v1alpha1.LifecycleStateLabel])
}

// settled returns the state of a pod that is neither being updated nor deleted.
func (h hooks) settled(pod *corev1.Pod) v1alpha1.LifecycleState {
	switch state := stateOf(pod); state {
	case "":
		return state
	case v1alpha1.LifecycleStatePreparingNormal, v1alpha1.LifecycleStatePreparingDelete:
		if !armed(h.PreNormal, pod) {
			return v1alpha1.LifecycleStatePreparingNormal
		}
	case v1alpha1.LifecycleStatePreparingUpdate, v1alpha1.LifecycleStateUpdating, v1alpha1.LifecycleStateUpdated:
		if !armed(h.InPlaceUpdate, pod) {
			return v1alpha1.LifecycleStateUpdated
		}
	default:
	}
	return v1alpha1.LifecycleStateNormal
}

// enter puts a copy of a pod in a state, with the readiness holds that go with it.
func (h hooks) enter(pod *corev1.Pod, state v1alpha1.LifecycleState, now time.Time) {
	if stateOf(pod) != state {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.LifecycleStateLabel, string(state))
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.LifecycleTimestampAnnotation, now.UTC().Format(time.RFC3339))
	}
	if condition, changed := h.podReady(pod, state); changed {
		podstate.ReplaceCondition(pod, condition, now)
	}
}

// followUpdate keeps the lifecycle state in step with an in-place update's writes.
func (h hooks) followUpdate(pod *corev1.Pod, phase inplace.Phase, now time.Time) {
	switch state := stateOf(pod); {
	case state == v1alpha1.LifecycleStatePreparingDelete:
	case phase != inplace.PhaseIdle:
		h.enter(pod, v1alpha1.LifecycleStateUpdating, now)
	case state == v1alpha1.LifecycleStateUpdating:
		h.enter(pod, h.settled(pod), now)
	}
}

// hold is an entry in the message of the KruisePodReady condition.
type hold struct {
	UserAgent string `json:"userAgent"`
	Key       string `json:"key"`
}

var updateHold, deleteHold = hold{"Lifecycle", "preUpdateHook"}, hold{"Lifecycle", "preDeleteHook"}

// podReady returns the KruisePodReady condition that a pod in this state should have.
// Since the hooks' holds follow from the state, none can be left behind. Those of others stay.
func (h hooks) podReady(pod *corev1.Pod, state v1alpha1.LifecycleState) (condition corev1.PodCondition, changed bool) {
	var stored []hold
	if c := podstate.Condition(pod, v1alpha1.KruisePodReady); c != nil && c.Message != "" {
		_ = json.Unmarshal([]byte(c.Message), &stored) // other text lists no holds
	}
	wanted := slices.DeleteFunc(slices.Clone(stored), func(h hold) bool { return h == updateHold || h == deleteHold })
	switch {
	case state == v1alpha1.LifecycleStatePreparingDelete && marksNotReady(h.PreDelete):
		wanted = append(wanted, deleteHold)
	case state == v1alpha1.LifecycleStatePreparingUpdate && marksNotReady(h.InPlaceUpdate),
		state == v1alpha1.LifecycleStateUpdating && slices.Contains(stored, updateHold):
		wanted = append(wanted, updateHold)
	}
	condition = corev1.PodCondition{Type: v1alpha1.KruisePodReady, Status: corev1.ConditionTrue}
	if len(wanted) > 0 {
		text, _ := json.Marshal(wanted) // plain strings always encode
		condition.Status, condition.Message = corev1.ConditionFalse, string(text)
	}
	return condition, len(wanted) != len(stored) || slices.ContainsFunc(wanted, func(h hold) bool { return !slices.Contains(stored, h) })
}
