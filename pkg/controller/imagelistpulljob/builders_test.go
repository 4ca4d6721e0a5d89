package imagelistpulljob

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// now is the time of every sync in these tests.
var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(d time.Duration) *metav1.Time { return new(metav1.NewTime(now.Add(-d))) }

// listBuilder builds an ImageListPullJob. Set its spec before its status, which takes the template's hash.
type listBuilder struct{ *v1alpha1.ImageListPullJob }

func listOf(images ...string) listBuilder {
	return listBuilder{&v1alpha1.ImageListPullJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "list", UID: "list-uid", ResourceVersion: "1"},
		Spec:       v1alpha1.ImageListPullJobSpec{Images: images},
	}}
}

func (b listBuilder) templateHash() string { return newPlanner(b.ImageListPullJob, now).templateHash }

func (b listBuilder) NeverEnds() listBuilder {
	b.Spec.CompletionPolicy.Type = v1alpha1.Never
	return b
}

func (b listBuilder) TTL(ttl time.Duration) listBuilder {
	b.Spec.CompletionPolicy.TTLSecondsAfterFinished = new(int32(ttl.Seconds()))
	return b
}

// EditedTemplate changes the template, and leaves the status as it is.
func (b listBuilder) EditedTemplate() listBuilder {
	b.Spec.ImagePullPolicy = corev1.PullAlways
	return b
}

func (b listBuilder) Undecodable() listBuilder {
	b.Spec.DecodeError = "bad number"
	return b
}

func (b listBuilder) Terminating() listBuilder {
	b.DeletionTimestamp = ago(0)
	return b
}

// Labelled gives the list the hash label that its first sync leaves.
func (b listBuilder) Labelled() listBuilder {
	b.Labels = map[string]string{appsv1.ControllerRevisionHashLabelKey: b.templateHash()}
	return b
}

// Synced gives the list the status that a sync over these jobs leaves.
func (b listBuilder) Synced(jobs ...jobBuilder) listBuilder {
	b.Status = makePlan(b.ImageListPullJob, b.build(jobs), now).statusAfter(b.ImageListPullJob, nil, now)
	return b
}

// Recorded says that the stored status has the image's success.
func (b listBuilder) Recorded(image string) listBuilder {
	b.Status.TemplateHash = b.templateHash()
	b.Status.FinishedImages = append(b.Status.FinishedImages, image)
	return b
}

func (b listBuilder) RecordedFailure(image, message string) listBuilder {
	failure := v1alpha1.FailedImageStatus{Name: image, Message: message}
	b.Status.FailedImageStatuses = append(b.Status.FailedImageStatuses, failure)
	return b.Recorded(image)
}

func (b listBuilder) RecordedUnmatched(image string) listBuilder {
	b.Status.UnmatchedImages = append(b.Status.UnmatchedImages, image)
	return b.Recorded(image)
}

// EndedUnderOpenKruise gives the list a final status with no conditions.
func (b listBuilder) EndedUnderOpenKruise(since time.Duration, succeeded int32) listBuilder {
	b.Status.CompletionTime = ago(since)
	b.Status.Desired = int32(len(b.Spec.Images))
	b.Status.Completed = b.Status.Desired
	b.Status.Succeeded = succeeded
	return b
}

func (b listBuilder) Ended(since time.Duration) listBuilder {
	b.Status.CompletionTime = ago(since)
	b.Status.Conditions = []metav1.Condition{{Type: v1alpha1.JobComplete, Status: metav1.ConditionTrue}}
	return b
}

// build makes the jobs as this list would have made them, and applies their edits.
func (b listBuilder) build(jobs []jobBuilder) []*v1alpha1.ImagePullJob {
	var built []*v1alpha1.ImagePullJob
	for _, builder := range jobs {
		job := newPlanner(b.ImageListPullJob, now).newJob(builder.image)
		job.Namespace = b.Namespace
		job.Name = "job-" + builder.image
		for _, edit := range builder.edits {
			edit(job)
		}
		built = append(built, job)
	}
	return built
}

// jobBuilder describes one of a list's ImagePullJobs, called job-<image>. Unless edited, it has not started.
type jobBuilder struct {
	image string
	edits []func(*v1alpha1.ImagePullJob)
}

func jobFor(image string) jobBuilder { return jobBuilder{image: image} }

func (b jobBuilder) with(edit func(*v1alpha1.ImagePullJob)) jobBuilder {
	b.edits = append(b.edits, edit)
	return b
}

func (b jobBuilder) Named(name string) jobBuilder {
	return b.with(func(job *v1alpha1.ImagePullJob) { job.Name = name })
}

func (b jobBuilder) FromOlderTemplate() jobBuilder {
	return b.with(func(job *v1alpha1.ImagePullJob) { job.Spec.PullSecrets = []string{"older"} })
}

func (b jobBuilder) Terminating() jobBuilder {
	return b.with(func(job *v1alpha1.ImagePullJob) { job.DeletionTimestamp = ago(0) })
}

// nodes counts a job's nodes by state.
type nodes struct{ Waiting, Active, Succeeded, Failed int32 }

// On starts the job. Its first failure, if any, is "not found" on node-1.
func (b jobBuilder) On(n nodes) jobBuilder {
	return b.with(func(job *v1alpha1.ImagePullJob) {
		job.Status.StartTime = ago(time.Hour)
		job.Status.Desired = n.Waiting + n.Active + n.Succeeded + n.Failed
		job.Status.Active = n.Active
		job.Status.Succeeded = n.Succeeded
		job.Status.Failed = n.Failed
		if n.Failed > 0 {
			job.Status.Errors = []v1alpha1.NodeError{{Node: "node-1", Message: "not found"}}
		}
	})
}

func (b jobBuilder) Ended(since time.Duration) jobBuilder {
	return b.with(func(job *v1alpha1.ImagePullJob) { job.Status.CompletionTime = ago(since) })
}

func (b jobBuilder) Pulling() jobBuilder       { return b.On(nodes{Active: 2}) }
func (b jobBuilder) Succeeded() jobBuilder     { return b.On(nodes{Succeeded: 2}).Ended(0) }
func (b jobBuilder) Failed() jobBuilder        { return b.On(nodes{Succeeded: 1, Failed: 1}).Ended(0) }
func (b jobBuilder) MatchedNoNode() jobBuilder { return b.On(nodes{}).Ended(0) }

// Invalid ends the job before it has chosen any node.
func (b jobBuilder) Invalid(message string) jobBuilder {
	return b.Ended(0).with(func(job *v1alpha1.ImagePullJob) {
		job.Status.Message = message
		job.Status.Conditions = []metav1.Condition{{Type: v1alpha1.JobFailed, Status: metav1.ConditionTrue}}
	})
}
