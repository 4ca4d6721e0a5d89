package podstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition returns the pod's condition of the given type, or nil.
func Condition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == conditionType {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// Is reports whether the pod has the condition with this status.
func Is(pod *corev1.Pod, conditionType corev1.PodConditionType, status corev1.ConditionStatus) bool {
	condition := Condition(pod, conditionType)
	return condition != nil && condition.Status == status
}

// SetCondition stores the condition, unless the pod already has it with that status.
func SetCondition(pod *corev1.Pod, condition corev1.PodCondition, now time.Time) {
	condition.LastTransitionTime = metav1.NewTime(now)
	existing := Condition(pod, condition.Type)
	if existing == nil {
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
		return
	}
	if existing.Status != condition.Status {
		*existing = condition
	}
}

// ReplaceCondition is SetCondition that also stores a new reason or message.
func ReplaceCondition(pod *corev1.Pod, condition corev1.PodCondition, now time.Time) {
	SetCondition(pod, condition, now)
	stored := Condition(pod, condition.Type)
	stored.Reason = condition.Reason
	stored.Message = condition.Message
}

// HasGate reports whether the pod lists the readiness gate.
func HasGate(pod *corev1.Pod, gate corev1.PodConditionType) bool {
	return slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
}
