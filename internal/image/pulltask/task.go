// Package pulltask is the protocol between pull jobs, NodeImages and daemons: how a job
// asks a node for an image, and how it reads the answer.
package pulltask

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// AcknowledgeWithin is how long a daemon may say nothing before others stop waiting for it.
const AcknowledgeWithin = 30 * time.Second

// State is where one job's pull stands on one node.
type State int

const (
	// Absent means that the job has yet to ask, or to get a pull of its own.
	Absent State = iota
	// Unacknowledged means that the daemon has not answered.
	Unacknowledged
	// Running covers waiting for the daemon's worker and pulling.
	Running
	// Succeeded means that the image was pulled.
	Succeeded
	// Failed means that the daemon or the controller gave up.
	Failed
)

// Task is one job's view of one node.
type Task struct {
	State State
	// Result is set if it Succeeded or Failed.
	Result v1alpha1.PullResult
	// Claim is the job's record in the entry.
	Claim v1alpha1.PullClaim
	// Since is when the current pull was asked for, and StartedAt when it began; zero if it has not.
	Since, StartedAt time.Time
	// Missing says that the image has been removed from the node.
	Missing bool
}

// Find returns the job's task. The NodeImage may be nil.
func Find(nodeImage *v1alpha1.NodeImage, key imageref.Key, job types.UID) Task {
	tag := SpecOf(nodeImage, key)
	if tag == nil || !slices.ContainsFunc(tag.OwnerReferences, func(ref corev1.ObjectReference) bool { return ref.UID == job }) {
		return Task{}
	}
	task := Task{State: Unacknowledged, Claim: v1alpha1.PullClaim{UID: job}}
	if tag.CreatedAt != nil {
		task.Since, task.Claim.Since = tag.CreatedAt.Time, *tag.CreatedAt
	}
	if i := slices.IndexFunc(tag.Claims, func(claim v1alpha1.PullClaim) bool { return claim.UID == job }); i >= 0 {
		task.Claim = tag.Claims[i]
	}
	if status := Answer(nodeImage, key.Name, tag); status != nil {
		task.State, task.Result, task.Missing = stateOf(status.Phase), status.PullResult, status.Missing
		if status.StartTime != nil {
			task.StartedAt = status.StartTime.Time
		}
	}
	switch claim := task.Claim; {
	case claim.Result != nil:
		task.State, task.Result = stateOf(claim.Result.Phase), *claim.Result
	case claim.Waiting && (task.State == Failed || (task.State == Succeeded && claim.NeedsOwnPull)):
		task.State, task.Result = Absent, v1alpha1.PullResult{}
	}
	return task
}

// SilentAt is when an unacknowledged task has waited long enough. Its start was rounded down to a second.
func (t Task) SilentAt() time.Time { return t.Since.Add(AcknowledgeWithin + time.Second) }

// OverdueAt is when a daemon that is still alive would have reported the end of a running task.
func (t Task) OverdueAt(policy *v1alpha1.PullPolicy) time.Time {
	return cmp.Or(t.StartedAt, t.Since).Add(Allowance(policy) + AcknowledgeWithin)
}

// Delay says why a running task is not yet the job's own attempt, or "".
func (t Task) Delay() string {
	switch {
	case t.State != Running:
		return ""
	case t.StartedAt.IsZero():
		return QueuedMessage
	case t.Claim.Waiting:
		return "another job's pull of this image comes first"
	default:
		return ""
	}
}

func stateOf(phase v1alpha1.ImagePullPhase) State {
	switch phase {
	case v1alpha1.ImagePhaseSucceeded:
		return Succeeded
	case v1alpha1.ImagePhaseFailed:
		return Failed
	default:
		return Running
	}
}

// Finished reports whether there is an answer and it is final.
func Finished(status *v1alpha1.ImageTagStatus) bool {
	return status != nil && stateOf(status.Phase) != Running
}

// SpecOf returns the entry for an image, or nil.
func SpecOf(nodeImage *v1alpha1.NodeImage, key imageref.Key) *v1alpha1.ImageTagSpec {
	if nodeImage == nil {
		return nil
	}
	tags := nodeImage.Spec.Images[key.Name].Tags
	for i := range tags {
		if tags[i].Tag == key.Tag {
			return &tags[i]
		}
	}
	return nil
}

// StatusOf returns the status entry for an image, of any version, or nil.
func StatusOf(nodeImage *v1alpha1.NodeImage, key imageref.Key) *v1alpha1.ImageTagStatus {
	tags := nodeImage.Status.ImageStatuses[key.Name].Tags
	for i := range tags {
		if tags[i].Tag == key.Tag {
			return &tags[i]
		}
	}
	return nil
}

// Answer returns the status entry that has the spec entry's version, or nil.
func Answer(nodeImage *v1alpha1.NodeImage, name string, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
	if status := StatusOf(nodeImage, imageref.Key{Name: name, Tag: tag.Tag}); status != nil && status.Version == tag.Version {
		return status
	}
	return nil
}
