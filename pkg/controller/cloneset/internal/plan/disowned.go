package plan

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Disowned says how admission has changed a pod so that the set would not count it, or "".
func Disowned(set *v1alpha1.CloneSet, sent, admitted *corev1.Pod) string {
	if Selects(set, sent.Labels) && !Selects(set, admitted.Labels) {
		selector := metav1.FormatLabelSelector(set.Spec.Selector)
		return fmt.Sprintf("admission changes the pod's labels so that they do not match the selector (%s)", selector)
	}
	return lostMark("pod", set, sent, admitted, v1alpha1.InstanceIDLabel, appsv1.ControllerRevisionHashLabelKey)
}

// DisownedClaim is Disowned for a claim.
func DisownedClaim(set *v1alpha1.CloneSet, sent, admitted *corev1.PersistentVolumeClaim) string {
	return lostMark("claim", set, sent, admitted, v1alpha1.InstanceIDLabel)
}

func lostMark(noun string, set *v1alpha1.CloneSet, sent, admitted metav1.Object, keys ...string) string {
	if metav1.IsControlledBy(sent, set) && !metav1.IsControlledBy(admitted, set) {
		return fmt.Sprintf("admission removes the %s's owner reference", noun)
	}
	for _, key := range keys {
		if admitted.GetLabels()[key] != sent.GetLabels()[key] {
			return fmt.Sprintf("admission changes or removes the %s's label %s", noun, key)
		}
	}
	return ""
}
