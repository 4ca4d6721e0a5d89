package pulljob

import (
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// FoundNowhere reports whether a job's status says that its image does not exist.
func FoundNowhere(job *v1alpha1.ImagePullJob) bool {
	return job.Status.Succeeded == 0 && SomeNodeCannotFind(job)
}

// SomeNodeCannotFind reports whether a job's status has "not found" among its errors.
func SomeNodeCannotFind(job *v1alpha1.ImagePullJob) bool {
	isNotFound := func(e v1alpha1.NodeError) bool { return e.Reason == v1alpha1.PullNotFound }
	return slices.ContainsFunc(job.Status.Errors, isNotFound)
}
