package imagepulljob

import (
	"cmp"
	"time"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// A failed pull is retried sooner than a removed image is pulled again: the kubelet removed that to make room.
var (
	retryBackoff  = timing.Backoff{First: 2 * time.Second, Longest: 5 * time.Minute}
	repullBackoff = timing.Backoff{First: 10 * time.Second, Longest: 6 * time.Hour}
)

// nodeState is how a node counts in a job's status.
type nodeState int

const (
	// waiting is a node that has not finished and holds none of the job's slots.
	waiting nodeState = iota
	// active is a node that holds a slot.
	active
	succeeded
	failed
)

// nodeProgress is where a job stands on one node.
type nodeProgress struct {
	target *target
	state  nodeState
	// reason and message say why the node has failed.
	reason  v1alpha1.PullFailureReason
	message string
	// obstacle is why the node makes no progress.
	obstacle string

	// wantsSlot says that the node should be asked, with this many renewals, once there is a slot.
	wantsSlot bool
	renewals  int32
	// keepsRequest says that the job's request stays on the board, since the cached NodeImage does not show it yet.
	keepsRequest bool
	// silent says that the node has lost its slot because its daemon has not answered.
	silent bool

	// finding and lastError are what its pulls have shown so far. The digest is that of what it holds, if known.
	finding           finding
	lastError, digest string
	// headStartEnds is set for a node that is active.
	headStartEnds time.Time
}

func failure(reason v1alpha1.PullFailureReason, message string) nodeProgress {
	return nodeProgress{
		state:   failed,
		reason:  reason,
		message: message,
	}
}

func (n nodeProgress) finished() bool { return n.state == succeeded || n.state == failed }

func (p *planner) progressOnAll(targets []*target) []nodeProgress {
	nodes := make([]nodeProgress, len(targets))
	for i, t := range targets {
		task := pulltask.Find(t.nodeImage, p.image, p.job.UID)
		node := p.progressOn(t, task)
		node.target = t
		node.finding, node.lastError = findingOf(task)
		node.digest = task.Digest
		if node.state == active {
			node.headStartEnds = p.headStartEnd(task)
		}
		nodes[i] = node
	}
	return nodes
}

// progressOn works out where the job stands on a node, and sets the alarm for when time alone would change that.
func (p *planner) progressOn(t *target, task pulltask.Task) nodeProgress {
	if request, posted := p.requests[t.name]; posted && !request.MetBy(task) && p.hasRoom(t) {
		return progressOfRequest(request)
	}

	switch task.State {
	case pulltask.Absent:
		return p.progressBeforeRequest(t, task.Claim.Renewals)
	case pulltask.Succeeded:
		return p.progressAfterSuccess(t, task)
	case pulltask.Failed:
		return p.progressAfterFailure(t, task)
	default:
		return p.progressDuringPull(t, task)
	}
}

func (p *planner) hasRoom(t *target) bool {
	return t.room != nil && t.room.Refusal(p.demand) == ""
}

// progressOfRequest is for a node whose request is on the board and not yet in its NodeImage.
func progressOfRequest(request pulltask.Request) nodeProgress {
	progress := nodeProgress{state: active}
	if request.Refusal != "" {
		progress = failure(v1alpha1.PullNodeUnavailable, request.Refusal)
	}
	progress.keepsRequest = true
	return progress
}

// progressBeforeRequest is for a node that needs a request.
func (p *planner) progressBeforeRequest(t *target, renewals int32) nodeProgress {
	if t.nodeImage == nil {
		return p.progressBehind(pulltask.Obstacle{
			Cause: "the NodeImage is not made yet",
			Since: t.node.CreationTimestamp.Time,
		})
	}
	if refusal := t.room.Refusal(p.demand); refusal != "" {
		p.alarm.At(p.now.Add(recheckEvery))
		return failure(v1alpha1.PullNodeUnavailable, refusal)
	}
	if t.obstacle.Cause != "" {
		return p.progressBehind(t.obstacle)
	}
	return nodeProgress{state: waiting, wantsSlot: true, renewals: renewals}
}

// progressBehind is for a node that cannot be asked. A job that is to end waits for it only so long.
func (p *planner) progressBehind(obstacle pulltask.Obstacle) nodeProgress {
	giveUpAt := later(p.startedAt, obstacle.Since).Add(pulltask.GiveUpAfter)
	if p.neverEnds || p.alarm.WaitUntil(giveUpAt, p.now) {
		return nodeProgress{state: waiting, obstacle: obstacle.Cause}
	}
	return failure(v1alpha1.PullNodeUnavailable, obstacle.Cause)
}

// progressAfterSuccess has a job that never ends pull again what was removed from the node.
func (p *planner) progressAfterSuccess(t *target, task pulltask.Task) nodeProgress {
	switch {
	case !p.neverEnds || !task.Missing:
		return p.withRefresh(nodeProgress{state: succeeded}, t, task)
	case task.DiskFull:
		return nodeProgress{state: waiting, obstacle: "the image was removed, and the disk is too full for it"}
	case p.alarm.WaitUntil(renewAt(task, repullBackoff), p.now):
		return nodeProgress{state: waiting, obstacle: "the image was removed and will be pulled again"}
	default:
		return p.progressBeforeRequest(t, task.Claim.Renewals+1)
	}
}

// withRefresh has a finished pull repeated once the job's interval has passed.
func (p *planner) withRefresh(progress nodeProgress, t *target, task pulltask.Task) nodeProgress {
	if p.options.Refresh == 0 || p.alarm.WaitUntil(endOf(task).Add(p.options.Refresh), p.now) {
		return progress
	}
	return p.withRenewal(progress, t, task)
}

// withRenewal has the node asked again. It counts as before until then.
func (p *planner) withRenewal(progress nodeProgress, t *target, task pulltask.Task) nodeProgress {
	progress.renewals = task.Claim.Renewals + 1
	progress.wantsSlot = p.progressBeforeRequest(t, progress.renewals).wantsSlot
	return progress
}

// progressAfterFailure has a job that never ends retry, if it asks for that.
func (p *planner) progressAfterFailure(t *target, task pulltask.Task) nodeProgress {
	progress := failure(task.Result.Reason, task.Result.Message)
	if p.neverEnds && p.options.RetryFailed && !p.alarm.WaitUntil(renewAt(task, retryBackoff), p.now) {
		return p.withRenewal(progress, t, task)
	}
	return p.withRefresh(progress, t, task)
}

// renewAt is when a finished pull may be repeated. With retryBackoff, a pull that has failed for the third time has
// had two renewals, and waits 2 s × 2 × 2 = 8 s from its end.
func renewAt(task pulltask.Task, backoff timing.Backoff) time.Time {
	return endOf(task).Add(backoff.Doubled(int(task.Claim.Renewals)))
}

func endOf(task pulltask.Task) time.Time {
	return cmp.Or(task.Result.CompletionTime, &task.Claim.Since).Time
}

// progressDuringPull is for a pull that is in the NodeImage and has not ended. The node keeps its slot for as long as
// there is reason to think that it is pulling.
func (p *planner) progressDuringPull(t *target, task pulltask.Task) nodeProgress {
	if obstacle := t.obstacle; obstacle.Cause != "" {
		if !obstacle.Passing || !p.alarm.WaitUntil(obstacle.Since.Add(pulltask.AcknowledgeWithin), p.now) {
			return nodeProgress{state: waiting, obstacle: obstacle.Cause}
		}
	}
	if task.State == pulltask.Unacknowledged && !p.alarm.WaitUntil(task.SilentAt(), p.now) {
		return nodeProgress{state: waiting, obstacle: "the daemon has not acknowledged the pull", silent: true}
	}
	if !task.StartedAt.IsZero() {
		if dueAt, ifOverdue := p.limitOfStartedPull(task); !p.alarm.WaitUntil(dueAt, p.now) {
			return ifOverdue
		}
	}
	delay := task.Delay()
	if delay != "" && !p.alarm.WaitUntil(task.Claim.Since.Add(pulltask.AcknowledgeWithin), p.now) {
		return nodeProgress{state: active, obstacle: delay}
	}
	return nodeProgress{state: active}
}

// limitOfStartedPull returns when the job stops waiting for a pull that has begun, and how the node counts then.
func (p *planner) limitOfStartedPull(task pulltask.Task) (dueAt time.Time, ifOverdue nodeProgress) {
	policy := p.job.Spec.PullPolicy
	if !task.Claim.Waiting {
		unreported := nodeProgress{state: waiting, obstacle: "the daemon has not reported the end of the pull"}
		return task.OverdueAt(policy), unreported
	}
	// Another job's pull may take longer than this job would ever try. The second makes up for rounded timestamps.
	dueAt = later(task.StartedAt, task.Claim.Since.Time).Add(pulltask.Allowance(policy) + time.Second)
	return dueAt, failure(v1alpha1.PullTimedOut, "another job's pull of this image took longer than this job's timeout")
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
