package preview

import (
	"time"

	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/forecast"
)

// PodReport is one pod as the controller sees it.
type PodReport = forecast.PodReport

// Route is how a pod reaches the update revision.
type Route = forecast.Route

// Report describes the set's pods, sorted by name, on their way to the update revision that the set's status names.
// It leaves out terminating and finished pods, and makes no request.
func Report(snapshot Snapshot) []PodReport {
	input := snapshot.forPlanner()
	update := input.History.Named(snapshot.Set.Status.UpdateRevision)
	if update != nil && update.Template != nil {
		input.Update = update
	}
	return plan.Report(input, time.Now())
}
