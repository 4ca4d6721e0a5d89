package daemon

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-project/berth/internal/process/metrics"
)

type pullMetrics struct {
	pulls, failedAttempts    *prometheus.CounterVec
	duration                 *prometheus.HistogramVec
	waiting, active, canPull prometheus.Gauge
}

func newPullMetrics(registerer prometheus.Registerer) (pullMetrics, error) {
	r := &metrics.Registration{Registerer: registerer}
	m := pullMetrics{
		pulls: r.Counter("image_pulls_total", "Finished pulls, by result.", "result"),
		duration: r.Seconds("image_pull_duration_seconds",
			"Time from a pull's first attempt to its end.", "result"),
		failedAttempts: r.Counter("image_pull_failures_total", "Failed attempts, by kind of failure.", "reason"),
		waiting: r.Gauge("image_pulls_waiting",
			"Pulls that wait for a worker or for the runtime.").WithLabelValues(),
		active: r.Gauge("image_pulls_active",
			"Attempts under way.").WithLabelValues(),
		canPull: r.Gauge("runtime_up",
			"1 if the container runtime answers.").WithLabelValues(),
	}
	return m, r.Err
}
