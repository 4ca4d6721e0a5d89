package plan

import (
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// Creation is a pod to create.
type Creation struct {
	Revision *revision.Revision
	// ID is empty unless the pod takes over existing claims.
	ID       string
	Existing []*corev1.PersistentVolumeClaim
	// Surge marks a pod that goes again when the in-place rollout is over.
	Surge bool
	// Track, if set, is the value of its TrackLabel.
	Track string
	// FailedPredecessors counts the pods that failed in a row in this one's place.
	FailedPredecessors int
}

// Pod builds the complete pod; no webhook has to add anything.
func (c Creation) Pod(set *v1alpha1.CloneSet, id string, now time.Time) *corev1.Pod {
	template := c.Revision.Template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            apiobject.JoinName(set.Name, id),
			Namespace:       set.Namespace,
			Labels:          template.Labels,
			Annotations:     template.Annotations,
			Finalizers:      template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{apiobject.CloneSet.ControllerRef(set)},
		},
		Spec: template.Spec,
	}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.InstanceIDLabel, id)
	maps.Copy(pod.Labels, inplace.DefaultRevisionLabels(c.Revision.Name))
	HooksOf(set).Begin(pod, now)
	c.addClaimVolumes(pod, set, id)
	launchorder.AddBarriers(pod)
	if c.Track != "" {
		pod.Labels[berthv1alpha1.TrackLabel] = c.Track
	}
	if c.Surge {
		pod.Annotations[v1alpha1.SurgeAnnotation] = "true"
	}
	if c.FailedPredecessors > 0 {
		pod.Annotations[v1alpha1.FailedPredecessorsAnnotation] = strconv.Itoa(c.FailedPredecessors)
	}
	for _, gate := range readinessGates {
		if !podstate.HasGate(pod, gate) {
			pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
		}
	}
	return pod
}
