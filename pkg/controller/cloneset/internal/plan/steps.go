package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

func followSteps(set *set, pods pods, claims *claims) *steps.Canary {
	w := steps.Workload{
		Workload:  &set.workload,
		Namespace: set.Namespace,
		Name:      set.Name,
		Template:  &set.Spec.Template,
		Replicas:  set.limits.Replicas,
		Patience:  set.patience(),
		HadPods:   set.Status.Replicas > 0,
	}
	if set.options.NamesPolicy {
		w.Pods = groupPods(set, pods, claims).core
		w.Leaving = pods.active.Filter(func(pod *rollout.Pod) bool { return !pods.stays(pod) })
	}
	return steps.Follow(set.snapshot.Steps, w)
}

// isScheduled is false while a write to the pod would race the scheduler's.
func isScheduled(pod *rollout.Pod) bool { return pod.Spec.NodeName != "" }

// RolloutState returns the status of the set's RolloutState, which repeats the counts and the conditions of its own.
func (p *Plan) RolloutState(own *v1alpha1.CloneSetStatus) berthv1alpha1.RolloutStateStatus {
	status := berthv1alpha1.RolloutStateStatus{
		WorkloadGeneration:       own.ObservedGeneration,
		DesiredReplicas:          ptr.Deref(p.summary.set.Spec.Replicas, 1),
		Replicas:                 own.Replicas,
		ReadyReplicas:            own.ReadyReplicas,
		AvailableReplicas:        own.AvailableReplicas,
		UpdatedReplicas:          own.UpdatedReplicas,
		UpdatedAvailableReplicas: own.UpdatedAvailableReplicas,
		UpdateRevision:           own.UpdateRevision,
		LastAvailableRevision:    own.LastAvailableRevision,
		Canary:                   p.Canary.Status(),
	}
	repeated := []v1alpha1.CloneSetConditionType{
		v1alpha1.CloneSetConditionProgressing, v1alpha1.CloneSetConditionReconciling, v1alpha1.CloneSetConditionStalled,
	}
	for _, conditionType := range repeated {
		if c := own.Condition(conditionType); c != nil {
			status.Conditions = append(status.Conditions, metav1.Condition{
				Type:               string(c.Type),
				Status:             metav1.ConditionStatus(c.Status),
				Reason:             c.Reason,
				Message:            c.Message,
				LastTransitionTime: c.LastTransitionTime,
			})
		}
	}
	return status
}
