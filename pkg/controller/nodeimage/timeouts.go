package nodeimage

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const silenceMessage = "node has not responded for a long time"

// findTimeouts fails the pulls that a daemon has not taken, or has taken and then abandoned.
func (p *plan) findTimeouts(now time.Time) {
	busyUntil := p.busyUntil()
	for key, tag := range pulltask.Entries(p.next) {
		answer, policy := pulltask.Answer(p.next, key.Name, tag), pulltask.PolicyOf(tag)
		if pulltask.Finished(answer) {
			continue
		}
		due, result := tag.CreatedAt.Time, v1alpha1.PullResult{Reason: v1alpha1.PullNodeUnavailable, Message: silenceMessage}
		switch {
		case answer == nil:
		case policy.ActiveDeadlineSeconds != nil:
			due = due.Add(pulltask.Seconds(*policy.ActiveDeadlineSeconds))
			result = v1alpha1.PullResult{Reason: v1alpha1.PullTimedOut, Message: pulltask.DeadlineMessage}
		case answer.StartTime != nil:
			due = answer.StartTime.Add(pulltask.Allowance(&policy.PullPolicy))
		case busyUntil.After(due):
			due = busyUntil
		}
		if due = due.Add(pulltask.GiveUpAfter); now.Before(due) {
			p.wake.At(due)
			continue
		}
		if obstacle := pulltask.ObstacleOn(nil, p.next); obstacle.Cause != "" {
			result = v1alpha1.PullResult{Reason: v1alpha1.PullNodeUnavailable, Message: obstacle.Cause}
		} else if answer != nil && answer.StartTime == nil {
			result.Message += ": " + pulltask.QueuedMessage
		}
		result.Phase, result.CompletionTime = v1alpha1.ImagePhaseFailed, timestamp(now)
		p.timedOut[key] = &v1alpha1.ImageTagStatus{Tag: tag.Tag, Version: tag.Version, PullResult: result}
	}
}

// busyUntil is how long other pulls may explain that a daemon keeps one waiting.
func (p *plan) busyUntil() (until time.Time) {
	for key, tag := range pulltask.Entries(p.next) {
		answer := pulltask.Answer(p.next, key.Name, tag)
		if answer == nil || answer.StartTime == nil {
			continue
		}
		latestEnd := metav1.NewTime(answer.StartTime.Add(pulltask.Allowance(&pulltask.PolicyOf(tag).PullPolicy)))
		if end := cmp.Or(answer.CompletionTime, &latestEnd); end.After(until) {
			until = end.Time
		}
	}
	return until
}

func (p *plan) statusWithTimeouts() v1alpha1.NodeImageStatus {
	return pulltask.BuildStatus(p.next, func(key imageref.Key, _ *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		return cmp.Or(p.timedOut[key], pulltask.StatusOf(p.next, key))
	})
}
