package rolloutstate

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/internal/process/metrics"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	listers "github.com/berth-project/berth/pkg/client/rollouts/listers/berth/v1alpha1"
)

// announceSteps records events and counts for what is new in a stored record. A stall has its condition's event.
func (k *Keeper) announceSteps(before, after *berthv1alpha1.CanaryStatus) {
	if after == nil {
		return
	}
	if before == nil || before.Run != after.Run {
		before = &berthv1alpha1.CanaryStatus{}
	}
	k.metrics.count(before, after)
	if before.Phase == after.Phase && before.Step == after.Step {
		return
	}
	step := after.StepName()
	switch after.Phase {
	case berthv1alpha1.CanaryInconclusive:
		k.Events.Warning(k.Workload, berthv1alpha1.ReasonChecksInconclusive, "Held at "+step+" by "+after.Cause)
	case berthv1alpha1.CanaryBypassed:
		k.Events.Warning(k.Workload, "StepsBypassed", "No further step or check is taken: "+after.Cause)
	case berthv1alpha1.CanaryAwaitingPromotion:
		k.Events.Normal(k.Workload, berthv1alpha1.ReasonAwaitingPromotion, "Waiting for a promotion at "+step)
	case berthv1alpha1.CanaryPromoted:
		k.Events.Normal(k.Workload, "Promoted", "Promoted from "+step+" to all pods, with no further check")
	case berthv1alpha1.CanaryComplete:
		k.Events.Normal(k.Workload, "StepsComplete", "Revision "+after.Revision+" is now the stable one")
	default:
		if before.Step != after.Step && after.Phase.InSteps() {
			k.Events.Normal(k.Workload, "StepStarted", fmt.Sprintf("Began %s, for revision %s", step, after.Revision))
		}
	}
}

// stepMetrics are counted only once a record is stored. The zero value counts nothing.
type stepMetrics struct {
	measurements, outcomes *prometheus.CounterVec
}

var (
	results = []berthv1alpha1.MeasurementResult{
		berthv1alpha1.MeasurementPassed, berthv1alpha1.MeasurementFailed, berthv1alpha1.MeasurementInconclusive,
	}
	outcomes = []berthv1alpha1.CanaryPhase{
		berthv1alpha1.CanaryComplete, berthv1alpha1.CanaryPromoted, berthv1alpha1.CanaryBypassed,
		berthv1alpha1.CanaryFailed, berthv1alpha1.CanaryRolledBack, berthv1alpha1.CanaryAborted,
	}
)

// registerMetrics may be called by both controllers, which then share the metrics.
func registerMetrics(registerer prometheus.Registerer, states listers.RolloutStateLister) (stepMetrics, error) {
	r := &metrics.Registration{Registerer: registerer}
	r.GaugeAtScrape("canary_step", "The step of a workload's RolloutPolicy that it is at, from 1, with its phase.",
		[]string{"namespace", "kind", "workload", "phase"}, func(report func(float64, ...string)) {
			reportSteps(states, report)
		})
	m := stepMetrics{
		measurements: r.Counter("canary_measurements_total", "Measurements of checks, by result.", "result"),
		outcomes:     r.Counter("canary_outcomes_total", "Canary runs that have reached a phase.", "phase"),
	}
	for _, result := range results {
		m.measurements.WithLabelValues(string(result))
	}
	for _, phase := range outcomes {
		m.outcomes.WithLabelValues(string(phase))
	}
	return m, r.Err
}

func reportSteps(states listers.RolloutStateLister, report func(float64, ...string)) {
	all, _ := states.List(labels.Everything()) // a lister does not fail
	for _, state := range all {
		workload, canary := state.Spec.Workload, state.Status.Canary
		// A second state that someone has made for the same workload would fail the scrape.
		if canary != nil && canary.Step > 0 && state.Name == workload.StateName() {
			report(float64(canary.Step), state.Namespace, workload.Kind, workload.Name, string(canary.Phase))
		}
	}
}

func (m stepMetrics) count(before, after *berthv1alpha1.CanaryStatus) {
	if m.outcomes == nil {
		return
	}
	if before.Phase != after.Phase && slices.Contains(outcomes, after.Phase) {
		m.outcomes.WithLabelValues(string(after.Phase)).Inc()
	}
	earlier := map[string]time.Time{}
	for _, check := range before.Checks {
		earlier[check.Name] = check.Latest().At.Time
	}
	for _, check := range after.Checks {
		if latest := check.Latest(); latest.At.After(earlier[check.Name]) {
			m.measurements.WithLabelValues(string(latest.Result)).Inc()
		}
	}
}
