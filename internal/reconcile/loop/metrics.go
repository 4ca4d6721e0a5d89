package loop

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-project/berth/internal/process/metrics"
)

type loopMetrics struct {
	queue    workqueue.MetricsProvider
	syncs    *prometheus.CounterVec
	failures prometheus.Counter
	skips    prometheus.Counter
	duration prometheus.Observer
}

func newLoopMetrics(registerer prometheus.Registerer, controller string) (loopMetrics, error) {
	r := &metrics.Registration{Registerer: registerer}
	queue := metrics.Workqueue(r)
	syncs := r.Counter("reconcile_total", "Syncs, by result.", "controller", "result")
	failures := r.Counter("reconcile_errors_total", "Syncs that failed or panicked.", "controller")
	skips := r.Counter("stale_cache_skips_total", "Syncs put off because a cache lacked the last writes.", "controller")
	duration := r.Seconds("reconcile_duration_seconds", "Time that a sync took.", "controller")

	name := prometheus.Labels{"controller": controller}
	return loopMetrics{
		queue:    queue,
		syncs:    syncs.MustCurryWith(name),
		failures: failures.With(name),
		skips:    skips.With(name),
		duration: duration.With(name),
	}, r.Err
}
