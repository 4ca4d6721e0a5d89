package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// statusOnNode judges one image on one node. Wherever no answer can be expected, the pod is free to go ahead.
func (i *Images) statusOnNode(nodeName string, container *corev1.Container) imageStatus {
	pulls, image := i.workload.Pulls, i.imageOf(container)
	key, err := i.keyOf(container)
	if err != nil {
		return imageStatus{ImageMissing, image, err.Error()}
	}
	node, nodeImage := pulls.Node(nodeName)
	if pulltask.ObstacleOn(node, nodeImage).Cause != "" || i.nodeHas(nodeName, container) {
		return *nothingToPull
	}

	job := i.jobFor(container)
	switch {
	case job == nil && pulls.Refused:
		return *nothingToPull
	case job == nil:
		return i.statusWithoutJob(container)
	case job.Status.CompletionTime != nil:
		return imageStatus{ImageDoubtful, image, "ImagePullJob " + job.Name + " has ended: " + job.Status.Message}
	case pulls.Refused && !slices.Contains(job.Spec.Selector.Names, nodeName):
		return *nothingToPull
	default:
		return i.statusOfTask(pulltask.Find(nodeImage, key, job.UID), job, nodeName)
	}
}

// statusWithoutJob waits for the job to be created, unless a finalizer keeps an earlier one of its name.
func (i *Images) statusWithoutJob(container *corev1.Container) imageStatus {
	image := i.imageOf(container)
	for _, job := range i.workload.Pulls.Jobs {
		deletedAt := job.DeletionTimestamp
		if deletedAt != nil && job.Name == i.jobName(container) && i.longAgo(deletedAt.Time) {
			return imageStatus{ImageDoubtful, image, "ImagePullJob " + job.Name + " is stuck in deletion"}
		}
	}
	return imageStatus{state: ImagePending, image: image}
}

// statusOfTask judges a job's pull on one node.
func (i *Images) statusOfTask(task pulltask.Task, job *v1alpha1.ImagePullJob, nodeName string) imageStatus {
	image := job.Spec.Image
	switch {
	case task.State == pulltask.Succeeded, i.unanswered(task, job):
		return *nothingToPull
	case task.State == pulltask.Failed:
		return statusAfterFailure(&task.Result, image)
	case task.Claim.LastFailure != nil:
		return statusAfterFailure(task.Claim.LastFailure, image)
	// Another job retries the same missing image on this node. Each retry would otherwise clear this job's finding.
	case task.Claim.Waiting && pulljob.SomeNodeCannotFind(job):
		return i.statusOfSkippedNode(job)
	case task.State != pulltask.Absent:
		return i.statusDuringPull(task, image)
	default:
		return i.statusBeforeRequest(job, nodeName)
	}
}

// statusBeforeRequest judges a node that the job has not asked.
func (i *Images) statusBeforeRequest(job *v1alpha1.ImagePullJob, nodeName string) imageStatus {
	status, image := &job.Status, job.Spec.Image
	if !slices.Contains(job.Spec.Selector.Names, nodeName) {
		return imageStatus{state: ImagePending, image: image}
	}
	// The status names only the first thousand.
	allFailed := status.Failed > 0 && int(status.Failed) == len(job.Spec.Selector.Names)
	if allFailed || slices.Contains(status.FailedNodes, nodeName) {
		return i.statusOfSkippedNode(job)
	}
	timeout := pulltask.Seconds(int64(i.workload.Options.PullTimeoutSeconds))
	switch {
	case status.StartTime == nil || !i.longAgo(status.StartTime.Time):
		return imageStatus{state: ImagePending, image: image}
	case status.Active > 0:
		return imageStatus{ImagePending, image, "other nodes pull first"}
	// Other jobs decide how long they fill a registry's limit.
	case status.Succeeded+status.Failed == 0 && i.workload.Now.Sub(status.StartTime.Time) > timeout:
		return imageStatus{ImageDoubtful, image, status.Message}
	default:
		return imageStatus{ImagePending, image, "see ImagePullJob " + job.Name}
	}
}

// statusOfSkippedNode judges a node that counts as failed unasked: for lack of room in its NodeImage, or since the
// job's first node cannot find the image.
func (i *Images) statusOfSkippedNode(job *v1alpha1.ImagePullJob) imageStatus {
	if !pulljob.SomeNodeCannotFind(job) {
		return imageStatus{state: ImageDoubtful, image: job.Spec.Image}
	}
	failure, known := i.notFound[job]
	if !known {
		failure = i.firstNotFound(job)
		i.notFound[job] = failure
	}
	if failure == nil {
		return imageStatus{state: ImagePending, image: job.Spec.Image} // the job's status is out of date
	}
	return statusAfterFailure(failure, job.Spec.Image)
}

func (i *Images) firstNotFound(job *v1alpha1.ImagePullJob) *v1alpha1.PullResult {
	key, _ := imageref.Parse(job.Spec.Image) // a malformed image gets no job
	for _, name := range job.Spec.Selector.Names {
		_, nodeImage := i.workload.Pulls.Node(name)
		if task := pulltask.Find(nodeImage, key, job.UID); task.NotFound() {
			return task.Failure()
		}
	}
	return nil
}

// unanswered reports whether the job's controller or the node's daemon has had its time.
func (i *Images) unanswered(task pulltask.Task, job *v1alpha1.ImagePullJob) bool {
	now := i.workload.Now
	switch task.State {
	case pulltask.Absent:
		return job.Status.StartTime == nil && i.longAgo(job.CreationTimestamp.Time)
	case pulltask.Unacknowledged:
		// The request may be an earlier job's. This one still gives the daemon its time.
		return !now.Before(task.SilentAt()) && i.longAgo(job.CreationTimestamp.Time)
	case pulltask.Running:
		return !now.Before(task.OverdueAt(job.Spec.PullPolicy))
	default:
		return false
	}
}

func statusAfterFailure(failure *v1alpha1.PullResult, image string) imageStatus {
	if failure.Reason == v1alpha1.PullNotFound && !failure.Unconfirmed {
		return imageStatus{ImageMissing, image, failure.Message}
	}
	return imageStatus{ImageDoubtful, image, failure.Message}
}

// statusDuringPull names a delay only once it has lasted, which spares status writes.
func (i *Images) statusDuringPull(task pulltask.Task, image string) imageStatus {
	since := task.Claim.Since.Time
	if task.Delay() == "" || !i.longAgo(since) {
		return imageStatus{state: ImagePending, image: image}
	}
	// Another job decides how long its pull goes on failing, and other pulls how long the queue takes.
	behindFailingPull := task.Claim.Waiting && task.Result.Message != ""
	timeout := pulltask.Seconds(int64(i.workload.Options.PullTimeoutSeconds))
	queuedTooLong := task.StartedAt.IsZero() && i.workload.Now.Sub(since) > timeout
	if behindFailingPull || queuedTooLong {
		return imageStatus{ImageDoubtful, image, task.Delay()}
	}
	return imageStatus{ImagePending, image, task.Delay()}
}

// longAgo reports whether a controller or a daemon should have acted since then.
func (i *Images) longAgo(t time.Time) bool { return i.workload.Now.Sub(t) > pulltask.AcknowledgeWithin }
