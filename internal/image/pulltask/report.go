package pulltask

import (
	"fmt"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const reasonPullImageFailed = "PullImageFailed"

// Recorder is the part of events.Recorder that ReportFailure needs.
type Recorder interface {
	Warning(object apiobject.Object, reason, message string)
}

// ReportFailure records an event on the NodeImage and on each job that the failure is final for.
func ReportFailure(recorder Recorder, nodeImage *v1alpha1.NodeImage, key imageref.Key, cause string) {
	message := fmt.Sprintf("Failed to pull %s on node %s: %s", key, nodeImage.Name, cause)
	for _, object := range affectedByFailure(nodeImage, key) {
		recorder.Warning(object, reasonPullImageFailed, message)
	}
}

// affectedByFailure returns the NodeImage and the jobs on the entry's current pull. It leaves out a job that waits for
// a pull of its own, and one that has its result from an earlier pull.
func affectedByFailure(nodeImage *v1alpha1.NodeImage, key imageref.Key) []apiobject.Object {
	affected := []apiobject.Object{nodeImage}
	tag := SpecOf(nodeImage, key)
	if tag == nil {
		return affected
	}
	for _, job := range Jobs(tag) {
		if isOnCurrentPull(claimOf(tag, job.UID)) {
			affected = append(affected, job)
		}
	}
	return affected
}
