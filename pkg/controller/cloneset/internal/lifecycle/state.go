package lifecycle

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// StateOf returns the state in the pod's label, or "".
func StateOf(pod *corev1.Pod) v1alpha1.LifecycleState {
	return v1alpha1.LifecycleState(pod.Labels[v1alpha1.LifecycleStateLabel])
}

// Begin gives a new pod its first state. With no hook whose controller might wait for PreparingNormal, that is Normal.
// Such a pod needs no further write if the admission policy opens its gates.
func (h Hooks) Begin(pod *corev1.Pod, now time.Time) {
	if h != (Hooks{}) {
		h.Enter(pod, v1alpha1.LifecycleStatePreparingNormal, now)
		return
	}
	h.Enter(pod, v1alpha1.LifecycleStateNormal, now)
	pod.Labels[v1alpha1.OpenGatesLabel] = "true"
}

// Settled returns the state for a pod that is neither being updated nor deleted.
func (h Hooks) Settled(pod *corev1.Pod) v1alpha1.LifecycleState {
	switch StateOf(pod) {
	case "":
		return ""
	case v1alpha1.LifecycleStatePreparingNormal, v1alpha1.LifecycleStatePreparingDelete:
		return normalOnceArmed(h.PreNormal, pod, v1alpha1.LifecycleStatePreparingNormal)
	case v1alpha1.LifecycleStatePreparingUpdate, v1alpha1.LifecycleStateUpdating, v1alpha1.LifecycleStateUpdated:
		return normalOnceArmed(h.InPlaceUpdate, pod, v1alpha1.LifecycleStateUpdated)
	default:
		return v1alpha1.LifecycleStateNormal
	}
}

// normalOnceArmed waits for a hook's controller, which answers by putting the marks on the pod.
func normalOnceArmed(
	hook *v1alpha1.LifecycleHook, pod *corev1.Pod, untilThen v1alpha1.LifecycleState,
) v1alpha1.LifecycleState {
	if Armed(hook, pod) {
		return v1alpha1.LifecycleStateNormal
	}
	return untilThen
}

// IsIn reports whether the pod has the state, and the readiness holds that go with it.
func (h Hooks) IsIn(pod *corev1.Pod, state v1alpha1.LifecycleState) bool {
	_, changed := h.podReadyCondition(pod, state)
	return !changed && StateOf(pod) == state
}

// Enter puts a copy of a pod in a state, with the readiness holds that go with it.
func (h Hooks) Enter(pod *corev1.Pod, state v1alpha1.LifecycleState, now time.Time) {
	if StateOf(pod) != state {
		timestamp := now.UTC().Format(time.RFC3339)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.LifecycleStateLabel, string(state))
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.LifecycleTimestampAnnotation, timestamp)
	}
	if condition, changed := h.podReadyCondition(pod, state); changed {
		podstate.ReplaceCondition(pod, condition, now)
	}
}

// FollowUpdate keeps the state of a copy of a pod in step with one write of its in-place update to a revision.
func (h Hooks) FollowUpdate(pod *corev1.Pod, to string, phase inplace.Phase, now time.Time) {
	// The state changes together with the revision. A label in a write before that would keep the kubelet busy.
	if phase == inplace.PhaseDraining && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != revision.Hash(to) {
		return
	}
	// The label has served, and makes the API server evaluate the policy for each write to the pod's status.
	delete(pod.Labels, v1alpha1.OpenGatesLabel)

	state := StateOf(pod)
	if state == v1alpha1.LifecycleStatePreparingDelete {
		return
	}
	if phase != inplace.PhaseIdle {
		h.Enter(pod, v1alpha1.LifecycleStateUpdating, now)
	} else if state == v1alpha1.LifecycleStateUpdating {
		h.Enter(pod, h.Settled(pod), now)
	}
}
