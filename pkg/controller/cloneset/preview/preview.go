// Package preview says what the CloneSet controller would do, without doing it.
package preview

import (
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/admission"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// The planner's types.
type (
	Admission = admission.Memory
	PodReport = plan.PodReport
	Pulls     = plan.Pulls
	Route     = plan.Route
	Snapshot  = plan.Snapshot
	Wave      = plan.Wave
)

// Kind is the planner's.
const Kind = plan.Kind

// The planner's functions.
var (
	Forecast = plan.Forecast
	Patience = plan.Patience
	Report   = plan.Report
	Validate = plan.Validate
)
