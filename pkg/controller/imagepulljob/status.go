package imagepulljob

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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

func (p *planner) invalidStatus() v1alpha1.ImagePullJobStatus {
	message := apiobject.ClipMessage(p.invalid)
	return v1alpha1.ImagePullJobStatus{
		JobProgress: jobstatus.Next(p.job, &p.job.Status.JobProgress, v1alpha1.ReasonInvalidSpec, message, p.now), Message: message,
	}
}

func (p *planner) summarize(targets []*target, verdicts []verdict, unknown []string) v1alpha1.ImagePullJobStatus {
	unfinished := slices.ContainsFunc(verdicts, func(v verdict) bool { return v.state == waiting || v.state == active })
	running, overdue := p.forever || unfinished || p.unreadable != "", false
	if deadline := p.job.Spec.CompletionPolicy.ActiveDeadlineSeconds; running && !p.forever && deadline != nil {
		overdue = p.reached(p.start.Add(pulltask.Seconds(*deadline)))
	}

	s := v1alpha1.ImagePullJobStatus{Desired: int32(len(targets))}
	obstructed := map[string][]string{}
	for i, v := range verdicts {
		if overdue && (v.state == waiting || v.state == active) {
			v = failure(v1alpha1.PullTimedOut, strings.TrimSuffix(pulltask.DeadlineMessage+": "+v.obstacle, ": "))
		}
		count(&s, targets[i].name, v)
		if v.obstacle != "" {
			obstructed[v.obstacle] = append(obstructed[v.obstacle], targets[i].name)
		}
	}

	reason, headline := v1alpha1.ReasonPulled, "job has completed"
	switch {
	case overdue:
		reason, headline = v1alpha1.ReasonDeadlineExceeded, overdueHeadline
	case running && s.Desired == 0:
		reason, headline = v1alpha1.ReasonRunning, "job is running, no progress"
	case running:
		reason, headline = v1alpha1.ReasonRunning, fmt.Sprintf("job is running, progress %.1f%%", percentPulled(&s))
	case s.Failed > 0:
		reason = v1alpha1.ReasonPullFailed
	case s.Desired == 0:
		reason = v1alpha1.ReasonNoMatchingNodes
	}
	s.Message = apiobject.ClipMessage(strings.Join(append([]string{headline}, p.remarks(&s, unknown, obstructed, unfinished)...), "; "))

	detail := s.Message
	if len(s.Errors) > 0 {
		detail += fmt.Sprintf("; the first failure is on %s: %s", s.Errors[0].Node, s.Errors[0].Message)
	}
	s.JobProgress = jobstatus.Next(p.job, &p.job.Status.JobProgress, reason, detail, p.now)
	return s
}

// percentPulled rounds down to a tenth, so that 100.0 means that every node has the image.
func percentPulled(s *v1alpha1.ImagePullJobStatus) float64 {
	return float64(1000*int64(s.Succeeded)/int64(s.Desired)) / 10
}

// withConditions completes the status of a job that ended under OpenKruise, which writes no conditions.
func withConditions(job *v1alpha1.ImagePullJob) v1alpha1.ImagePullJobStatus {
	s := job.Status
	reason, message := v1alpha1.ReasonPulled, s.Message
	switch {
	case s.Message == overdueHeadline:
		reason = v1alpha1.ReasonDeadlineExceeded
	case s.Failed > 0:
		reason = v1alpha1.ReasonPullFailed
	case s.Desired == 0:
		reason = v1alpha1.ReasonNoMatchingNodes
	}
	if s.Failed > 0 {
		message += "; " + failedShare(&s)
	}
	s.JobProgress = jobstatus.Next(job, &job.Status.JobProgress, reason, message, s.CompletionTime.Time)
	return s
}

func failedShare(s *v1alpha1.ImagePullJobStatus) string {
	return fmt.Sprintf("%d of %d nodes failed", s.Failed, s.Desired)
}

func count(s *v1alpha1.ImagePullJobStatus, node string, v verdict) {
	switch v.state {
	case waiting:
	case active:
		s.Active++
	case succeeded:
		s.Succeeded++
	case failed:
		if s.Failed++; s.Failed <= mostFailedNodes {
			s.FailedNodes = append(s.FailedNodes, node)
		}
		if s.Failed <= mostErrors {
			s.Errors = append(s.Errors, v1alpha1.NodeError{Node: node, Reason: v.failure.Reason, Message: apiobject.ClipMessage(v.failure.Message)})
		}
	}
}

// remarks are what the headline does not say.
func (p *planner) remarks(s *v1alpha1.ImagePullJobStatus, unknown []string, obstructed map[string][]string, unfinished bool) (remarks []string) {
	if s.Failed > 0 {
		remarks = append(remarks, failedShare(s))
	}
	switch {
	case p.unreadable != "":
		remarks = append(remarks, p.unreadable)
	case len(unknown) > 0:
		remarks = append(remarks, "no node that can pull matches the name "+apiobject.SampleNames(unknown))
	case s.Desired == 0 && p.job.Spec.PodSelector != nil:
		remarks = append(remarks, "no node matches: none runs a pod that podSelector selects")
	case s.Desired == 0:
		remarks = append(remarks, "no node matches the selector")
	}
	if unfinished && p.parallelism() == 0 {
		remarks = append(remarks, "paused, because parallelism is 0")
	}
	remarks = append(remarks, p.secretProblems...)
	for _, cause := range slices.Sorted(maps.Keys(obstructed)) {
		remarks = append(remarks, fmt.Sprintf("waiting for %s: %s", apiobject.SampleNames(obstructed[cause]), cause))
	}
	return remarks
}
