package imagepulljob

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	// recheckEvery covers what sends the job no event: a refused request, and room in a full NodeImage.
	recheckEvery = 5 * time.Second
	// A failed pull is retried sooner than a removed image is pulled again: the kubelet removed that to make room.
	firstRetry, longestRetry   = 2 * time.Second, 5 * time.Minute
	firstRepull, longestRepull = 10 * time.Second, 6 * time.Hour
)

type snapshot struct {
	job *v1alpha1.ImagePullJob
	// invalid says what is wrong with the spec, and unreadable why its nodes are not known.
	invalid, unreadable string

	roster   []*target
	podNodes []string
	// requests are those that the job has on the board.
	requests map[string]pulltask.Request
	// waiting counts all jobs' requests there, by node.
	waiting map[string]int

	secrets        []v1alpha1.ReferenceObject
	secretProblems []string
}

type plan struct {
	requests map[string]pulltask.Request
	status   v1alpha1.ImagePullJobStatus
	// silent are the nodes whose slots the new requests may have taken, for lack of an answer.
	silent []*v1alpha1.NodeImage
	wakeAt time.Time
}

// verdict is how one node counts.
type verdict struct {
	state   nodeState
	failure v1alpha1.PullResult
	// obstacle is why the node makes no progress.
	obstacle string
	// ready says that the node should be asked, with this many renewals, once there is a slot.
	ready    bool
	renewals int32
}

type nodeState int

const (
	waiting nodeState = iota
	active
	succeeded
	failed
)

type planner struct {
	snapshot
	now, start time.Time
	image      imageref.Key
	demand     pulltask.Demand
	// forever is a job with the completion policy Never.
	forever bool
	wake    timing.Alarm
	plan    plan
}

// makePlan decides a pass of an unfinished job.
func makePlan(s snapshot, now time.Time) plan {
	p := &planner{snapshot: s, now: now, start: now, forever: s.job.Spec.CompletionPolicy.Type == v1alpha1.Never}
	if started := s.job.Status.StartTime; started != nil {
		p.start = started.Time
	}
	if s.invalid != "" {
		return plan{status: p.invalidStatus()}
	}
	p.image, _ = imageref.Parse(s.job.Spec.Image)
	anyRequest := p.request("", 0)
	p.demand = anyRequest.Demand()
	p.plan.requests = map[string]pulltask.Request{}

	targets, others, unknown := chooseTargets(&s)
	verdicts, slots := make([]verdict, len(targets)), p.parallelism()
	for i, t := range targets {
		if verdicts[i] = p.judge(t); verdicts[i].state == active {
			slots--
		}
	}
	for _, t := range others {
		_, posted := s.requests[t.name]
		if state := pulltask.Find(t.nodeImage, p.image, s.job.UID).State; (posted || state == pulltask.Unacknowledged || state == pulltask.Running) && p.judge(t).state == active {
			slots--
		}
	}
	chosen := p.choose(targets, verdicts, slots)
	for _, i := range chosen {
		p.plan.requests[targets[i].name] = p.request(targets[i].name, verdicts[i].renewals)
		verdicts[i] = verdict{state: active}
	}
	if len(chosen) == 0 {
		p.plan.silent = nil
	}
	if len(p.plan.requests) > 0 {
		p.wake.At(now.Add(recheckEvery))
	}

	if p.plan.status = p.summarize(targets, verdicts, unknown); p.plan.status.CompletionTime != nil {
		return plan{status: p.plan.status}
	}
	p.plan.wakeAt = p.wake.Earliest()
	return p.plan
}

// choose returns the indexes of the targets to ask. It joins other jobs' requests first, to share their writes.
// Retries come last, or a few nodes that keep failing could keep all others from their first attempt.
func (p *planner) choose(targets []*target, verdicts []verdict, slots int) []int {
	var joined, alone, retried []int
	for i := 0; i < len(targets) && slots > 0; i++ {
		switch {
		case !verdicts[i].ready:
		case verdicts[i].state == failed:
			retried = append(retried, i)
		case p.waiting[targets[i].name] > 0:
			joined = append(joined, i)
		case len(alone) < slots:
			alone = append(alone, i)
		}
	}
	slices.SortStableFunc(joined, func(a, b int) int { return cmp.Compare(p.waiting[targets[b].name], p.waiting[targets[a].name]) })
	chosen := slices.Concat(joined, alone, retried)
	return chosen[:min(len(chosen), max(slots, 0))]
}

func (p *planner) parallelism() int {
	parallelism := ptr.Deref(p.job.Spec.Parallelism, intstr.FromInt32(1))
	return parallelism.IntValue()
}

// reached reports whether the time has come, and asks for a wake-up if not.
func (p *planner) reached(t time.Time) bool {
	if p.now.Before(t) {
		p.wake.At(t)
		return false
	}
	return true
}

func failure(reason v1alpha1.PullFailureReason, message string) verdict {
	return verdict{state: failed, failure: v1alpha1.PullResult{Reason: reason, Message: message}}
}

func (p *planner) judge(t *target) verdict {
	task := pulltask.Find(t.nodeImage, p.image, p.job.UID)
	request, posted := p.requests[t.name]
	outstanding := posted && !request.MetBy(task)
	if outstanding && t.room != nil && t.room.Refusal(p.demand) == "" {
		p.plan.requests[t.name] = request
		if request.Refusal != "" {
			return failure(v1alpha1.PullNodeUnavailable, request.Refusal)
		}
		return verdict{state: active}
	}

	switch task.State {
	case pulltask.Absent:
		return p.ask(t, task.Claim.Renewals)
	case pulltask.Succeeded:
		if !p.forever || !task.Missing {
			return verdict{state: succeeded}
		}
		if p.reached(renewAt(task, firstRepull, longestRepull)) {
			return p.ask(t, task.Claim.Renewals+1)
		}
		return verdict{obstacle: "the image was removed and will be pulled again"}
	case pulltask.Failed:
		v := verdict{state: failed, failure: task.Result}
		if p.forever && p.job.Annotations[v1alpha1.RetryFailedAnnotation] == "true" && p.reached(renewAt(task, firstRetry, longestRetry)) {
			v.ready, v.renewals = p.ask(t, 0).ready, task.Claim.Renewals+1
		}
		return v
	default:
		return p.judgeUnfinished(t, task)
	}
}

func renewAt(task pulltask.Task, first, longest time.Duration) time.Time {
	ended := cmp.Or(task.Result.CompletionTime, &task.Claim.Since)
	return ended.Add(min(first<<min(max(task.Claim.Renewals, 0), 16), longest))
}

// ask is the verdict on a node that needs a request.
func (p *planner) ask(t *target, renewals int32) verdict {
	obstacle := t.obstacle
	if t.nodeImage == nil {
		obstacle = pulltask.Obstacle{Cause: "the NodeImage is not made yet", Since: t.node.CreationTimestamp.Time}
	} else if full := t.room.Refusal(p.demand); full != "" {
		p.wake.At(p.now.Add(recheckEvery))
		return failure(v1alpha1.PullNodeUnavailable, full)
	}
	if obstacle.Cause == "" {
		return verdict{ready: true, renewals: renewals}
	}
	if !p.forever && p.reached(later(p.start, obstacle.Since).Add(pulltask.GiveUpAfter)) {
		return failure(v1alpha1.PullNodeUnavailable, obstacle.Cause)
	}
	return verdict{obstacle: obstacle.Cause}
}

func (p *planner) judgeUnfinished(t *target, task pulltask.Task) verdict {
	obstacle := t.obstacle
	switch {
	case obstacle.Cause != "" && (!obstacle.Passing || p.reached(obstacle.Since.Add(pulltask.AcknowledgeWithin))):
		return verdict{obstacle: obstacle.Cause}
	case task.State == pulltask.Unacknowledged && p.reached(task.SilentAt()):
		p.plan.silent = append(p.plan.silent, t.nodeImage)
		return verdict{obstacle: "the daemon has not acknowledged the pull"}
	// Another job's pull may take longer than this job would ever try.
	case task.Claim.Waiting && !task.StartedAt.IsZero() &&
		p.reached(later(task.StartedAt, task.Claim.Since.Time).Add(pulltask.Allowance(p.job.Spec.PullPolicy)+time.Second)):
		return failure(v1alpha1.PullTimedOut, "another job's pull of this image took longer than this job's timeout")
	case !task.StartedAt.IsZero() && !task.Claim.Waiting && p.reached(task.OverdueAt(p.job.Spec.PullPolicy)):
		return verdict{obstacle: "the daemon has not reported the end of the pull"}
	case task.Delay() != "" && p.reached(task.Claim.Since.Add(pulltask.AcknowledgeWithin)):
		return verdict{state: active, obstacle: task.Delay()}
	default:
		return verdict{state: active}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
