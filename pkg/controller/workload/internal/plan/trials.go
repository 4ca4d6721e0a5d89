package plan

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// TrialPod returns a pod of the revision as the workload's own controller would make it. Berth never makes claims.
func (s Snapshot) TrialPod(r *revision.Revision, _ time.Time) (*corev1.Pod, []*corev1.PersistentVolumeClaim) {
	template := r.Template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       s.Workload.GetNamespace(),
			Labels:          map[string]string{},
			Annotations:     template.Annotations,
			Finalizers:      template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{s.Workload.Kind.ControllerRef(s.Workload)},
		},
		Spec: template.Spec,
	}
	maps.Copy(pod.Labels, template.Labels)
	maps.Copy(pod.Labels, s.RevisionLabels(r.Name))
	s.Workload.kind.completeTrialPod(pod, s.ReplicaSets)
	// Some clusters ask for a further right from whoever sets this.
	pod.OwnerReferences[0].BlockOwnerDeletion = nil
	return pod, nil
}

// Disowned says how admission has changed a pod so that Berth would lose track of it, or "".
func (s Snapshot) Disowned(sent, admitted *corev1.Pod) string {
	for _, key := range []string{berthv1alpha1.InPlaceLabel, berthv1alpha1.RevisionLabel, hashLabel} {
		if admitted.Labels[key] != sent.Labels[key] {
			return "admission changes or removes the pod's label " + key
		}
	}
	return ""
}

// RevisionLabels are those that an update to the revision writes, sooner or later.
func (s Snapshot) RevisionLabels(name string) map[string]string {
	labels := revisionLabels(name)
	if s.Workload.Kind == apiobject.StatefulSet {
		labels[hashLabel] = labels[berthv1alpha1.RevisionLabel]
	}
	if s.Workload.Kind == apiobject.DaemonSet {
		labels[hashLabel] = revision.Hash(name)
	}
	return labels
}
