package nodeimage

import (
	"cmp"
	"time"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const silenceMessage = "node has not responded for a long time"

// findTimeouts fails the pulls that a daemon has not taken, or has taken and then abandoned.
func findTimeouts(
	nodeImage *v1alpha1.NodeImage, now time.Time, alarm *timing.Alarm,
) map[imageref.Key]*v1alpha1.ImageTagStatus {
	timedOut := map[imageref.Key]*v1alpha1.ImageTagStatus{}
	busyUntil := daemonBusyUntil(nodeImage)
	for key, tag := range pulltask.Entries(nodeImage) {
		answer := pulltask.Answer(nodeImage, key.Name, tag)
		if pulltask.Finished(answer) {
			continue
		}
		if alarm.WaitUntil(reportDueAt(tag, answer, busyUntil).Add(pulltask.GiveUpAfter), now) {
			continue
		}
		reason, message := explainTimeout(nodeImage, tag, answer)
		timedOut[key] = &v1alpha1.ImageTagStatus{
			Tag:     tag.Tag,
			Version: tag.Version,
			PullResult: v1alpha1.PullResult{
				Phase:          v1alpha1.ImagePhaseFailed,
				Reason:         reason,
				Message:        message,
				CompletionTime: new(apiobject.Timestamp(now)),
			},
		}
	}
	return timedOut
}

// reportDueAt is when a working daemon would have said more about an unfinished pull. The answer may be nil.
func reportDueAt(tag *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus, busyUntil time.Time) time.Time {
	policy := pulltask.PolicyOf(tag)
	switch {
	case answer == nil:
		return tag.CreatedAt.Time
	case policy.ActiveDeadlineSeconds != nil:
		return tag.CreatedAt.Add(pulltask.Seconds(*policy.ActiveDeadlineSeconds))
	case answer.StartTime != nil:
		return answer.StartTime.Add(pulltask.Allowance(&policy.PullPolicy))
	case busyUntil.After(tag.CreatedAt.Time):
		return busyUntil
	default:
		return tag.CreatedAt.Time
	}
}

func explainTimeout(
	nodeImage *v1alpha1.NodeImage, tag *v1alpha1.ImageTagSpec, answer *v1alpha1.ImageTagStatus,
) (reason v1alpha1.PullFailureReason, message string) {
	if obstacle := pulltask.ObstacleOn(nil, nodeImage); obstacle.Cause != "" {
		return v1alpha1.PullNodeUnavailable, obstacle.Cause
	}
	if answer == nil {
		return v1alpha1.PullNodeUnavailable, silenceMessage
	}
	detail := ""
	if answer.StartTime == nil {
		detail = ": " + pulltask.QueuedMessage
	}
	if pulltask.PolicyOf(tag).ActiveDeadlineSeconds != nil {
		return v1alpha1.PullTimedOut, pulltask.DeadlineMessage + detail
	}
	return v1alpha1.PullNodeUnavailable, silenceMessage + detail
}

// daemonBusyUntil is how long other pulls may explain that a daemon keeps one in its queue.
func daemonBusyUntil(nodeImage *v1alpha1.NodeImage) time.Time {
	var until time.Time
	for key, tag := range pulltask.Entries(nodeImage) {
		answer := pulltask.Answer(nodeImage, key.Name, tag)
		if answer == nil || answer.StartTime == nil {
			continue
		}
		end := answer.StartTime.Add(pulltask.Allowance(&pulltask.PolicyOf(tag).PullPolicy))
		if answer.CompletionTime != nil {
			end = answer.CompletionTime.Time
		}
		if end.After(until) {
			until = end
		}
	}
	return until
}

// statusWithTimeouts returns the daemon's answers, and the controller's for the pulls that have timed out.
func (p plan) statusWithTimeouts() v1alpha1.NodeImageStatus {
	return pulltask.BuildStatus(p.next, func(key imageref.Key, _ *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		return cmp.Or(p.timedOut[key], pulltask.StatusOf(p.next, key))
	})
}
