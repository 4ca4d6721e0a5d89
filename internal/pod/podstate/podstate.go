// Package podstate reads and sets the parts of a pod that controllers ask about.
package podstate

import (
	corev1 "k8s.io/api/core/v1"
)

// Finished reports whether the pod will never run again.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod is neither terminating nor finished.
func Active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !Finished(pod)
}

// KubeletLags reports whether the status is known to describe an earlier spec.
// Kubelets before 1.34 do not say which spec they saw.
func KubeletLags(pod *corev1.Pod) bool {
	return pod.Status.ObservedGeneration > 0 && pod.Status.ObservedGeneration < pod.Generation
}

// AwaitsResize reports whether the kubelet says that a resize is pending or in progress.
func AwaitsResize(pod *corev1.Pod) bool {
	return Is(pod, corev1.PodResizePending, corev1.ConditionTrue) ||
		Is(pod, corev1.PodResizeInProgress, corev1.ConditionTrue)
}
