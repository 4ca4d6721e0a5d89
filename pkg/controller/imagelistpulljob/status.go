package imagelistpulljob

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

// imageProgress is how one image counts in the list's status.
type imageProgress struct {
	// active says that some node is pulling the image.
	active bool
	// completed says that every node has succeeded or failed. A job that never ends can get there, and leave again.
	completed bool
	// finished says that the image's job has ended.
	finished bool
	// unmatched says that the job chose no node.
	unmatched bool
	// pulled says that the job never ends, and that some node has the image.
	pulled  bool
	failure *v1alpha1.FailedImageStatus
}

// countImages sums up the images. A result in the stored status comes first, since it outlives its job.
func (p *planner) countImages(current jobsByImage) v1alpha1.ImageListPullJobStatus {
	status := v1alpha1.ImageListPullJobStatus{
		Desired:      int32(len(p.list.Spec.Images)),
		TemplateHash: p.templateHash,
	}
	for _, image := range p.list.Spec.Images {
		switch {
		case slices.Contains(p.recorded, image):
			countImage(&status, image, recordedProgress(&p.list.Status, image))
		case current[image] != nil:
			countImage(&status, image, progressOf(current[image]))
		}
	}
	return status
}

func countImage(status *v1alpha1.ImageListPullJobStatus, image string, progress imageProgress) {
	if progress.active {
		status.Active++
	}
	if progress.completed {
		status.Completed++
	}
	if progress.pulled {
		status.PulledImages = append(status.PulledImages, image)
	}
	if progress.finished {
		status.FinishedImages = append(status.FinishedImages, image)
	}
	switch {
	case progress.failure != nil:
		status.FailedImageStatuses = append(status.FailedImageStatuses, *progress.failure)
	case progress.completed && progress.unmatched:
		status.UnmatchedImages = append(status.UnmatchedImages, image)
	case progress.completed:
		status.Succeeded++
	}
}

func recordedProgress(stored *v1alpha1.ImageListPullJobStatus, image string) imageProgress {
	progress := imageProgress{
		completed: true,
		finished:  true,
		unmatched: slices.Contains(stored.UnmatchedImages, image),
	}
	isOfImage := func(failure v1alpha1.FailedImageStatus) bool { return failure.Name == image }
	if i := slices.IndexFunc(stored.FailedImageStatuses, isOfImage); i >= 0 {
		progress.failure = &stored.FailedImageStatuses[i]
	}
	return progress
}

func progressOf(job *v1alpha1.ImagePullJob) imageProgress {
	status := &job.Status
	finished := status.CompletionTime != nil
	neverEnds := job.Spec.CompletionPolicy.Type == v1alpha1.Never
	allNodesAnswered := status.StartTime != nil && status.Succeeded+status.Failed == status.Desired
	return imageProgress{
		active:    !finished && status.Active > 0,
		completed: finished || (neverEnds && allNodesAnswered),
		finished:  finished,
		unmatched: status.Desired == 0,
		pulled:    neverEnds && status.Succeeded > 0,
		failure:   failureOf(job),
	}
}

// failureOf returns nil for a job that has failed nowhere.
func failureOf(job *v1alpha1.ImagePullJob) *v1alpha1.FailedImageStatus {
	status := &job.Status
	if status.Failed == 0 && !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.JobFailed) {
		return nil
	}
	cause := status.Message
	if len(status.Errors) > 0 {
		first := status.Errors[0]
		cause = fmt.Sprintf("%d of %d nodes failed, first %s: %s",
			status.Failed, status.Desired, first.Node, first.Message)
	}
	return &v1alpha1.FailedImageStatus{
		ImagePullJob: job.Name,
		Name:         job.Spec.Image,
		Message:      apiobject.ClipMessage("see ImagePullJob " + job.Name + ": " + cause),
	}
}

// statusAfter completes the status, given how the writes went. After a failed write the list goes on running, so that
// the write is tried again.
func (p plan) statusAfter(
	list *v1alpha1.ImageListPullJob, actErr error, now time.Time,
) v1alpha1.ImageListPullJobStatus {
	status := p.status
	reason := v1alpha1.ReasonRunning
	message := describe(&status)
	switch {
	case actErr != nil:
		message += "; " + actErr.Error()
	case p.invalid != "":
		reason = v1alpha1.ReasonInvalidSpec
		message = p.invalid
	case list.Spec.CompletionPolicy.Type != v1alpha1.Never && status.Completed == status.Desired:
		reason = endReason(&status)
	}
	status.JobProgress = jobstatus.Next(list, &list.Status.JobProgress, reason, message, now)
	jobstatus.NoteProblem(&status.JobProgress, p.problem, now)
	return status
}

// withConditions completes the status of a list that ended under OpenKruise, which writes no conditions
// and counts an image that matched no node as succeeded.
func withConditions(list *v1alpha1.ImageListPullJob, jobs []*v1alpha1.ImagePullJob) v1alpha1.ImageListPullJobStatus {
	status := *list.Status.DeepCopy()
	for _, image := range list.Spec.Images {
		if status.Succeeded > 0 && !slices.Contains(status.UnmatchedImages, image) && matchedNoNode(jobs, image) {
			status.Succeeded--
			status.UnmatchedImages = append(status.UnmatchedImages, image)
		}
	}
	endedAt := status.CompletionTime.Time
	status.JobProgress = jobstatus.Next(list, &list.Status.JobProgress, endReason(&status), describe(&status), endedAt)
	return status
}

func matchedNoNode(jobs []*v1alpha1.ImagePullJob, image string) bool {
	return slices.ContainsFunc(jobs, func(job *v1alpha1.ImagePullJob) bool {
		return job.Spec.Image == image && job.Status.CompletionTime != nil && job.Status.Desired == 0
	})
}

func endReason(status *v1alpha1.ImageListPullJobStatus) string {
	switch {
	case int(status.Succeeded)+len(status.UnmatchedImages) < int(status.Desired):
		return v1alpha1.ReasonPullFailed
	case len(status.UnmatchedImages) > 0:
		return v1alpha1.ReasonNoMatchingNodes
	default:
		return v1alpha1.ReasonPulled
	}
}

func describe(status *v1alpha1.ImageListPullJobStatus) string {
	message := fmt.Sprintf("%d of %d images succeeded", status.Succeeded, status.Desired)
	if len(status.UnmatchedImages) > 0 {
		message += "; no node matches for " + apiobject.SampleNames(status.UnmatchedImages)
	}
	if len(status.FailedImageStatuses) > 0 {
		first := status.FailedImageStatuses[0]
		message += fmt.Sprintf("; %s failed: %s", first.Name, first.Message)
	}
	return message
}
