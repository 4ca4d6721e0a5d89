package plan

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clearRoutineManagers clears managedFields that name only the pod's creator and writers of its status, and no
// applier. Nothing depends on those, and keeping them up is nearly half of the API server's work for each write.
func clearRoutineManagers(pod *corev1.Pod) {
	writers := 0
	for _, entry := range pod.ManagedFields {
		if entry.Operation != metav1.ManagedFieldsOperationUpdate {
			return
		}
		if entry.Subresource == "" {
			writers++
		}
	}
	if writers == 1 {
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	}
}
