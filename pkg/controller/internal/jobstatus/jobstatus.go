// Package jobstatus keeps the part of a status that both kinds of pull job have.
package jobstatus

import (
	"cmp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Next returns the progress that follows from a reason. Any but Running ends the job.
func Next(job metav1.Object, stored *v1alpha1.JobProgress, reason, message string, now time.Time) v1alpha1.JobProgress {
	stamp := metav1.NewTime(now).Rfc3339Copy()
	next := v1alpha1.JobProgress{
		ObservedGeneration: job.GetGeneration(), StartTime: cmp.Or(stored.StartTime, &stamp), Conditions: slices.Clone(stored.Conditions),
	}
	holds := ""
	if reason != v1alpha1.ReasonRunning {
		next.CompletionTime, holds = &stamp, v1alpha1.JobFailed
		if reason == v1alpha1.ReasonPulled || reason == v1alpha1.ReasonNoMatchingNodes {
			holds = v1alpha1.JobComplete
		}
	}
	for _, conditionType := range []string{v1alpha1.JobComplete, v1alpha1.JobFailed} {
		condition := metav1.Condition{
			Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: apiobject.ClipMessage(message),
			ObservedGeneration: job.GetGeneration(), LastTransitionTime: stamp,
		}
		if conditionType == holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&next.Conditions, condition)
	}
	return next
}

// Expired reports whether a job is due for deletion, and asks for a wake-up if it will be.
func Expired(job metav1.Object, progress *v1alpha1.JobProgress, policy *v1alpha1.CompletionPolicy, now time.Time, alarm *timing.Alarm) bool {
	if job.GetDeletionTimestamp() != nil || progress.CompletionTime == nil || policy.TTLSecondsAfterFinished == nil {
		return false
	}
	expiresAt := progress.CompletionTime.Add(pulltask.Seconds(*policy.TTLSecondsAfterFinished))
	if now.Before(expiresAt) {
		alarm.At(expiresAt)
	}
	return !now.Before(expiresAt)
}

// LacksConditions reports whether a job has ended and no condition says how, as OpenKruise leaves it.
func LacksConditions(job metav1.Object, progress *v1alpha1.JobProgress) bool {
	if job.GetDeletionTimestamp() != nil || progress.CompletionTime == nil {
		return false
	}
	return !meta.IsStatusConditionTrue(progress.Conditions, v1alpha1.JobComplete) &&
		!meta.IsStatusConditionTrue(progress.Conditions, v1alpha1.JobFailed)
}

// Unwritable reports whether a status write failed because of the job's undecodable spec, so that a retry is
// pointless. The schema's rules cannot be evaluated on a stored 1.0000000001, and then refuse every write.
func Unwritable(decodeError string, writeErr error) bool {
	return decodeError != "" && apierrors.IsInvalid(writeErr)
}
