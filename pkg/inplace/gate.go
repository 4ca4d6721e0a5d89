package inplace

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	// gate is the readiness gate, and the type of its condition.
	gate = v1alpha1.InPlaceUpdateReady
	// inServiceReason, on a gate that is True, marks an update that needs no drain, or no longer does.
	inServiceReason = "UpdatingInService"
	// announcement and a revision are the message of a gate that was closed before anything else was written.
	announcement = "updating to revision "
)

// A write that closes the gate also sets Ready to False, with one of these messages.
const (
	// kubeletsReadyMessage is how the kubelet explains that a pod is not Ready. Finding it there, the kubelet
	// does not sync the pod, and so takes up the next write at once instead of after a relist of its containers.
	kubeletsReadyMessage = `the status of pod readiness gate "` + string(gate) + `" is not "True", but False`
	// ownReadyMessage is for a pod that waits once it is drained. It must differ from the kubelet's own.
	// Otherwise the kubelet finds nothing to recompute and later writes back the Ready that it remembers.
	ownReadyMessage = "leaving service for an in-place update"
)

// underWay reports whether the gate shows an update. Unlike an annotation, it is hard to wipe.
func underWay(pod *corev1.Pod) bool {
	condition := podstate.Condition(pod, gate)
	return condition != nil && showsUpdate(condition)
}

func showsUpdate(gateCondition *corev1.PodCondition) bool {
	return gateCondition.Status != corev1.ConditionTrue || gateCondition.Reason == inServiceReason
}

// drained reports whether the closed gate has taken the pod out of service.
func drained(pod *corev1.Pod) bool {
	return podstate.Is(pod, gate, corev1.ConditionFalse) && !podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
}

// gateUnset reports whether the pod lists the gate and lacks its condition, as a new pod does.
func gateUnset(pod *corev1.Pod) bool {
	return podstate.HasGate(pod, gate) && podstate.Condition(pod, gate) == nil
}

// closeGate takes the pod out of service. It sets Ready too, so that Services need not wait for the kubelet.
func closeGate(pod *corev1.Pod, gateMessage, readyMessage string, now time.Time) {
	closed := corev1.PodCondition{
		Type:    gate,
		Status:  corev1.ConditionFalse,
		Reason:  "StartInPlaceUpdate",
		Message: gateMessage,
	}
	notReady := corev1.PodCondition{
		Type:    corev1.PodReady,
		Status:  corev1.ConditionFalse,
		Reason:  "ReadinessGatesNotReady",
		Message: readyMessage,
	}
	podstate.ReplaceCondition(pod, closed, now)
	podstate.SetCondition(pod, notReady, now)
}

// markInService makes the gate show an update while it is open.
func markInService(pod *corev1.Pod, began time.Time) {
	inService := corev1.PodCondition{
		Type:   gate,
		Status: corev1.ConditionTrue,
		Reason: inServiceReason,
	}
	podstate.ReplaceCondition(pod, inService, began)
	// The status may not have changed, yet the time must say when the update began.
	podstate.Condition(pod, gate).LastTransitionTime = metav1.NewTime(began)
}

// openGate leaves it to the kubelet to make the pod Ready.
func openGate(pod *corev1.Pod, now time.Time) {
	open := corev1.PodCondition{
		Type:   gate,
		Status: corev1.ConditionTrue,
	}
	podstate.ReplaceCondition(pod, open, now)
}
