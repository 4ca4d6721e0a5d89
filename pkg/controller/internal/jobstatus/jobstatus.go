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
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Next returns the progress that follows from a reason. Any but Running ends the job.
func Next(job metav1.Object, stored *v1alpha1.JobProgress, reason, message string, now time.Time) v1alpha1.JobProgress {
	timestamp := apiobject.Timestamp(now)
	next := v1alpha1.JobProgress{
		ObservedGeneration: job.GetGeneration(),
		StartTime:          cmp.Or(stored.StartTime, &timestamp),
		Conditions:         slices.Clone(stored.Conditions),
	}
	if reason != v1alpha1.ReasonRunning {
		next.CompletionTime = &timestamp
	}
	for _, conditionType := range []string{v1alpha1.JobComplete, v1alpha1.JobFailed} {
		status := metav1.ConditionFalse
		if conditionType == trueCondition(reason) {
			status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&next.Conditions, metav1.Condition{
			Type:               conditionType,
			Status:             status,
			Reason:             reason,
			Message:            apiobject.ClipMessage(message),
			ObservedGeneration: job.GetGeneration(),
			LastTransitionTime: timestamp,
		})
	}
	return next
}

// NoteProblem sets or removes the condition that names the job's bad annotations, in the result of Next.
func NoteProblem(progress *v1alpha1.JobProgress, problem string, now time.Time) {
	if problem == "" {
		meta.RemoveStatusCondition(&progress.Conditions, v1alpha1.JobInvalidAnnotation)
		return
	}
	meta.SetStatusCondition(&progress.Conditions, metav1.Condition{
		Type:               v1alpha1.JobInvalidAnnotation,
		Status:             metav1.ConditionTrue,
		Reason:             v1alpha1.JobInvalidAnnotation,
		Message:            apiobject.ClipMessage(problem),
		ObservedGeneration: progress.ObservedGeneration,
		LastTransitionTime: apiobject.Timestamp(now),
	})
}

// trueCondition returns the type of the condition that a reason makes True; "" while the job runs.
func trueCondition(reason string) string {
	switch reason {
	case v1alpha1.ReasonRunning:
		return ""
	case v1alpha1.ReasonPulled, v1alpha1.ReasonNoMatchingNodes:
		return v1alpha1.JobComplete
	default:
		return v1alpha1.JobFailed
	}
}

// ExpiresAt returns when a job's TTL calls for its deletion. A job that runs, has no TTL or is being deleted does not
// expire.
func ExpiresAt(
	job metav1.Object, progress *v1alpha1.JobProgress, policy *v1alpha1.CompletionPolicy,
) (at time.Time, expires bool) {
	if job.GetDeletionTimestamp() != nil || progress.CompletionTime == nil || policy.TTLSecondsAfterFinished == nil {
		return time.Time{}, false
	}
	return progress.CompletionTime.Add(pulltask.Seconds(*policy.TTLSecondsAfterFinished)), true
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
