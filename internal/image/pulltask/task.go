// Package pulltask is the protocol between pull jobs, NodeImages and daemons: how a job
// asks a node for an image, and how it reads the answer. It does no I/O.
//
// An entry is one tag in a NodeImage's spec, and its answer is the tag's status at the same version. The jobs that
// want the image are the entry's owners. Each has a claim (v1alpha1.PullClaim), which says whether the running pull is
// its own. A job's terms are what a pull takes from it: its Secrets, sandbox config and policies.
package pulltask

import (
	"cmp"
	"time"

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
	// Missing says that the image has been removed from the node, and DiskFull that there is no room for it.
	Missing, DiskFull bool
	// Digest is that of what the node holds, if it is known.
	Digest string
}

// Failure returns the task's failure, or the one that it is retrying, or nil.
func (t Task) Failure() *v1alpha1.PullResult {
	switch t.State {
	case Failed:
		return &t.Result
	case Succeeded:
		return nil
	default:
		return t.Claim.LastFailure
	}
}

// NotFound reports whether its Failure is that the registry does not have the image.
func (t Task) NotFound() bool {
	failure := t.Failure()
	return failure != nil && failure.Reason == v1alpha1.PullNotFound
}

// Find returns the job's task. The NodeImage may be nil.
func Find(nodeImage *v1alpha1.NodeImage, key imageref.Key, job types.UID) Task {
	tag := SpecOf(nodeImage, key)
	if tag == nil || !OwnedBy(tag, job) {
		return Task{}
	}

	task := Task{State: Unacknowledged, Claim: claimOf(tag, job)}
	if tag.CreatedAt != nil {
		task.Since = tag.CreatedAt.Time
	}
	if answer := Answer(nodeImage, key.Name, tag); answer != nil {
		task.State = stateOf(answer.Phase)
		task.Result = answer.PullResult
		task.Missing = answer.Missing
		task.DiskFull = answer.DiskFull
		task.Digest = answer.Digest
		if answer.StartTime != nil {
			task.StartedAt = answer.StartTime.Time
		}
	}

	switch {
	case task.Claim.Result != nil: // the job's pull has ended, and the current one is another job's
		task.State = stateOf(task.Claim.Result.Phase)
		task.Result = *task.Claim.Result
	case task.mustPullItself():
		task.State = Absent
		task.Result = v1alpha1.PullResult{}
	}
	return task
}

// claimOf returns an owner's claim. An owner that has none stored shares the current pull from its start.
func claimOf(tag *v1alpha1.ImageTagSpec, job types.UID) v1alpha1.PullClaim {
	for _, claim := range tag.Claims {
		if claim.UID == job {
			return claim
		}
	}
	claim := v1alpha1.PullClaim{UID: job}
	if tag.CreatedAt != nil {
		claim.Since = *tag.CreatedAt
	}
	return claim
}

// mustPullItself reports whether the job has waited for another's pull, and cannot take the result of that.
func (t Task) mustPullItself() bool {
	if !t.Claim.Waiting {
		return false
	}
	return t.State == Failed || (t.State == Succeeded && t.Claim.NeedsOwnPull)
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
