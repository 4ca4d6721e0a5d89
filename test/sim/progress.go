package sim

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The reasons of a Deployment's Progressing condition that its controller reads back.
const (
	deploymentPaused   = "DeploymentPaused"
	deploymentComplete = "NewReplicaSetAvailable"
	deploymentTimedOut = "ProgressDeadlineExceeded"
)

// progress returns the Progressing condition for a new status. Its deadline runs from the last progress. It runs
// neither in a pause nor, while all pods are of the newest ReplicaSet, after a complete rollout.
func (d deploymentSync) progress(before, after *appsv1.DeploymentStatus) appsv1.DeploymentCondition {
	last := d.progressing("FoundNewReplicaSet")
	if len(before.Conditions) > 0 {
		last = before.Conditions[0]
	}
	allUpdated := after.UpdatedReplicas == after.Replicas
	switch {
	case d.Spec.Paused && (last.Reason == deploymentPaused || last.Reason == deploymentTimedOut):
		return last
	case d.Spec.Paused:
		return d.progressing(deploymentPaused)
	case allUpdated && last.Reason == deploymentComplete:
		return last
	case allUpdated && after.Replicas == *d.Spec.Replicas && after.AvailableReplicas == after.Replicas:
		return d.progressing(deploymentComplete)
	case last.Reason == deploymentPaused || hasProgressed(before, after):
		return d.checkDeadline(d.progressing("ReplicaSetUpdated"))
	default:
		return d.checkDeadline(last)
	}
}

func hasProgressed(before, after *appsv1.DeploymentStatus) bool {
	fewerOld := after.Replicas-after.UpdatedReplicas < before.Replicas-before.UpdatedReplicas
	moreServing := after.ReadyReplicas > before.ReadyReplicas || after.AvailableReplicas > before.AvailableReplicas
	return fewerOld || moreServing || after.UpdatedReplicas > before.UpdatedReplicas
}

// checkDeadline fails a condition whose time is up, and otherwise queues the Deployment for then.
func (d deploymentSync) checkDeadline(condition appsv1.DeploymentCondition) appsv1.DeploymentCondition {
	if condition.Reason == deploymentTimedOut {
		return condition
	}
	left := time.Duration(*d.Spec.ProgressDeadlineSeconds)*time.Second - d.world.Since(condition.LastUpdateTime.Time)
	if left > 0 {
		d.world.after(left, func() { d.world.queueForManager(d.Deployment) })
		return condition
	}
	condition = d.progressing(deploymentTimedOut)
	condition.Status = corev1.ConditionFalse
	condition.Message = "The newest ReplicaSet has timed out progressing"
	return condition
}

func (d deploymentSync) progressing(reason string) appsv1.DeploymentCondition {
	return appsv1.DeploymentCondition{
		Type:           appsv1.DeploymentProgressing,
		Status:         corev1.ConditionTrue,
		Reason:         reason,
		LastUpdateTime: metav1.NewTime(d.world.now).Rfc3339Copy(),
	}
}
