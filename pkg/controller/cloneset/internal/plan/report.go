package plan

import (
	"slices"
	"time"

	"github.com/berth-project/berth/pkg/controller/internal/forecast"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Report describes the active pods, by name.
func Report(snapshot Snapshot, now time.Time) (reports []forecast.PodReport) {
	plan := Make(snapshot, now)
	pods := plan.summary.pods
	for _, pod := range slices.SortedFunc(slices.Values(pods.active), rollout.ByName) {
		reports = append(reports, forecast.ReportOn(plan.rollout, pod, pods.stays(pod)))
	}
	return reports
}
