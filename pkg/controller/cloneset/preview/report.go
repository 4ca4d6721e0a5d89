package preview

import (
	"time"

	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// PodReport is one pod as the controller sees it.
type PodReport struct {
	Name string `json:"name"`
	// Node is empty until the pod is scheduled.
	Node string `json:"node,omitempty"`
	// Revision is the pod's controller-revision-hash label.
	Revision string `json:"revision"`
	// Phase is ready, pulling, draining, restarting, deleting, held (by a lifecycle hook) or unready.
	Phase string `json:"phase"`
	// Restarts counts the restarts of all the pod's containers.
	Restarts int32 `json:"restarts"`
	// PlannedRestarts counts those of the Restarts that updates caused.
	PlannedRestarts int32 `json:"plannedRestarts"`
	// Next is what an update would do to the pod. It is nil if the pod has no update ahead of it.
	Next *Route `json:"next,omitempty"`
	// Detail tells a person why the pod is not available, or how it was edited.
	Detail string `json:"detail,omitempty"`
}

// Route is how a pod reaches the update revision.
type Route struct {
	// Method is metadata, in-place, recreate or blocked.
	Method string `json:"method"`
	// Cause tells a person which fields decide the method.
	Cause string `json:"cause,omitempty"`
	// Restarts names the containers that an in-place update restarts.
	Restarts []string `json:"restarts,omitempty"`
	// Resizes says that an in-place update changes the pod's resources.
	Resizes bool `json:"resizes,omitempty"`
}

// Report describes the set's pods, sorted by name, on their way to the update revision that the set's status names.
// It leaves out terminating and finished pods, and makes no request.
func Report(snapshot Snapshot) []PodReport {
	input := snapshot.forPlanner()
	update := input.History.Named(snapshot.Set.Status.UpdateRevision)
	if update != nil && update.Template != nil {
		input.Update = update
	}
	return reportPods(input, time.Now())
}

func reportPods(input plan.Snapshot, now time.Time) []PodReport {
	var reports []PodReport
	for _, pod := range plan.Report(input, now) {
		reports = append(reports, PodReport{
			Name:            pod.Name,
			Node:            pod.Node,
			Revision:        pod.Revision,
			Phase:           pod.Phase,
			Restarts:        pod.Restarts,
			PlannedRestarts: pod.PlannedRestarts,
			Next:            (*Route)(pod.Next),
			Detail:          pod.Detail,
		})
	}
	return reports
}
