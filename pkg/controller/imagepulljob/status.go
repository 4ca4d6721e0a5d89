package imagepulljob

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

const (
	mostFailedNodes = 1000
	mostErrors      = 10

	// overdueHeadline is OpenKruise's wording too.
	overdueHeadline = "job exceeds activeDeadlineSeconds"
)

func invalidStatus(job *v1alpha1.ImagePullJob, invalid string, now time.Time) v1alpha1.ImagePullJobStatus {
	message := apiobject.ClipMessage(invalid)
	return v1alpha1.ImagePullJobStatus{
		JobProgress: jobstatus.Next(job, &job.Status.JobProgress, v1alpha1.ReasonInvalidSpec, message, now),
		Message:     message,
	}
}

// unusableStatus is that of a job which waits for an annotation to be corrected.
func unusableStatus(job *v1alpha1.ImagePullJob, problem string, now time.Time) v1alpha1.ImagePullJobStatus {
	status := v1alpha1.ImagePullJobStatus{Message: apiobject.ClipMessage(problem)}
	status.JobProgress = jobstatus.Next(job, &job.Status.JobProgress, v1alpha1.ReasonRunning, problem, now)
	jobstatus.NoteProblem(&status.JobProgress, problem, now)
	return status
}

// jobPhase is whether a job goes on.
type jobPhase int

const (
	running jobPhase = iota
	// completed is a job whose nodes have all succeeded or failed.
	completed
	// overdue is a job that its deadline ends.
	overdue
)

// status sums up the selected nodes.
func (p *planner) status(nodes []nodeProgress, unknownNames []string, holdUp string) v1alpha1.ImagePullJobStatus {
	allFinished := !slices.ContainsFunc(nodes, func(node nodeProgress) bool { return !node.finished() })
	phase := p.phase(allFinished)
	if phase == overdue {
		nodes = withUnfinishedTimedOut(nodes)
	}
	status := countNodes(nodes)
	status.Digests = countDigests(nodes)

	reason, headline := reasonAndHeadline(phase, &status)
	parts := []string{headline}
	if status.Failed > 0 {
		parts = append(parts, failedShare(&status))
	}
	parts = append(parts, p.selectionRemark(len(nodes), unknownNames), digestRemark(nodes), holdUp)
	if !allFinished && p.parallelism() == 0 {
		parts = append(parts, "paused, because parallelism is 0")
	}
	parts = append(parts, p.secretProblems...)
	parts = append(parts, obstacleRemarks(nodes)...)
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	status.Message = apiobject.ClipMessage(strings.Join(parts, "; "))

	status.JobProgress = jobstatus.Next(p.job, &p.job.Status.JobProgress, reason, conditionMessage(&status), p.now)
	jobstatus.NoteProblem(&status.JobProgress, p.options.Problem(), p.now)
	return status
}

// phase also sets the alarm for the deadline of a job that goes on.
func (p *planner) phase(allFinished bool) jobPhase {
	if p.neverEnds {
		return running
	}
	if allFinished && p.podsUnreadable == "" {
		return completed
	}
	deadline := p.job.Spec.CompletionPolicy.ActiveDeadlineSeconds
	if deadline == nil || p.alarm.WaitUntil(p.startedAt.Add(pulltask.Seconds(*deadline)), p.now) {
		return running
	}
	return overdue
}

// withUnfinishedTimedOut returns the nodes as they count once the job's deadline has passed.
func withUnfinishedTimedOut(nodes []nodeProgress) []nodeProgress {
	next := slices.Clone(nodes)
	for i, node := range nodes {
		if node.finished() {
			continue
		}
		message := pulltask.DeadlineMessage
		if node.obstacle != "" {
			message += ": " + node.obstacle
		}
		next[i] = failure(v1alpha1.PullTimedOut, message)
		next[i].target = node.target
	}
	return next
}

func countNodes(nodes []nodeProgress) v1alpha1.ImagePullJobStatus {
	status := v1alpha1.ImagePullJobStatus{
		Desired:   int32(len(nodes)),
		Active:    int32(countIn(active, nodes)),
		Succeeded: int32(countIn(succeeded, nodes)),
	}
	for i := range nodes {
		if nodes[i].state == failed {
			addFailure(&status, nodes[i])
		}
	}
	return status
}

func addFailure(status *v1alpha1.ImagePullJobStatus, node nodeProgress) {
	status.Failed++
	if status.Failed <= mostFailedNodes {
		status.FailedNodes = append(status.FailedNodes, node.target.name)
	}
	if status.Failed <= mostErrors {
		status.Errors = append(status.Errors, v1alpha1.NodeError{
			Node:    node.target.name,
			Reason:  node.reason,
			Message: apiobject.ClipMessage(node.message),
		})
	}
}

func reasonAndHeadline(phase jobPhase, status *v1alpha1.ImagePullJobStatus) (reason, headline string) {
	switch {
	case phase == overdue:
		return v1alpha1.ReasonDeadlineExceeded, overdueHeadline
	case phase == completed:
		return endReason(status), "job has completed"
	case status.Desired == 0:
		return v1alpha1.ReasonRunning, "job is running, no progress"
	default:
		return v1alpha1.ReasonRunning, fmt.Sprintf("job is running, progress %.1f%%", percentPulled(status))
	}
}

// endReason is the reason of a job that has ended before its deadline.
func endReason(status *v1alpha1.ImagePullJobStatus) string {
	switch {
	case status.Failed > 0:
		return v1alpha1.ReasonPullFailed
	case status.Desired == 0:
		return v1alpha1.ReasonNoMatchingNodes
	default:
		return v1alpha1.ReasonPulled
	}
}

// percentPulled rounds down to a tenth, so that 100.0 means that every node has the image: 4999 of 5000 is 99.9.
func percentPulled(status *v1alpha1.ImagePullJobStatus) float64 {
	perMille := 1000 * int64(status.Succeeded) / int64(status.Desired)
	return float64(perMille) / 10
}

func failedShare(status *v1alpha1.ImagePullJobStatus) string {
	return fmt.Sprintf("%d of %d nodes failed", status.Failed, status.Desired)
}

// selectionRemark says why the job may have fewer nodes than its author expects, or "".
func (p *planner) selectionRemark(selected int, unknownNames []string) string {
	switch {
	case p.podsUnreadable != "":
		return p.podsUnreadable
	case len(unknownNames) > 0:
		return "no node that can pull matches the name " + apiobject.SampleNames(unknownNames)
	case selected > 0:
		return ""
	case p.job.Spec.PodSelector != nil:
		return "no node matches: none runs a pod that podSelector selects"
	default:
		return "no node matches the selector"
	}
}

// obstacleRemarks names each obstacle once, with some of the nodes that it holds up.
func obstacleRemarks(nodes []nodeProgress) []string {
	namesByObstacle := map[string][]string{}
	for i := range nodes {
		if obstacle := nodes[i].obstacle; obstacle != "" {
			namesByObstacle[obstacle] = append(namesByObstacle[obstacle], nodes[i].target.name)
		}
	}
	var remarks []string
	for _, obstacle := range slices.Sorted(maps.Keys(namesByObstacle)) {
		names := apiobject.SampleNames(namesByObstacle[obstacle])
		remarks = append(remarks, fmt.Sprintf("waiting for %s: %s", names, obstacle))
	}
	return remarks
}

func conditionMessage(status *v1alpha1.ImagePullJobStatus) string {
	if len(status.Errors) == 0 {
		return status.Message
	}
	first := status.Errors[0]
	return fmt.Sprintf("%s; the first failure is on %s: %s", status.Message, first.Node, first.Message)
}

// withConditions completes the status of a job that ended under OpenKruise, which writes no conditions.
func withConditions(job *v1alpha1.ImagePullJob) v1alpha1.ImagePullJobStatus {
	status := job.Status
	reason := endReason(&status)
	if status.Message == overdueHeadline {
		reason = v1alpha1.ReasonDeadlineExceeded
	}
	message := status.Message
	if status.Failed > 0 {
		message += "; " + failedShare(&status)
	}
	status.JobProgress = jobstatus.Next(job, &job.Status.JobProgress, reason, message, status.CompletionTime.Time)
	return status
}
