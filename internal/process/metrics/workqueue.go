package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"
)

type workqueueMetrics struct {
	depth, unfinished, longest *prometheus.GaugeVec
	adds, retries              *prometheus.CounterVec
	waited, worked             *prometheus.HistogramVec
}

// Workqueue registers the queue metrics and returns the provider for a queue's config.
func Workqueue(r *Registration) workqueue.MetricsProvider {
	return workqueueMetrics{
		depth:      r.Gauge("workqueue_depth", "Keys waiting for a worker.", "name"),
		unfinished: r.Gauge("workqueue_unfinished_work_seconds", "Summed age of the syncs now running.", "name"),
		longest: r.Gauge("workqueue_longest_running_processor_seconds",
			"Age of the oldest sync now running.", "name"),
		adds:    r.Counter("workqueue_adds_total", "Keys added to the queue.", "name"),
		retries: r.Counter("workqueue_retries_total", "Keys added with a delay.", "name"),
		waited:  r.Seconds("workqueue_queue_duration_seconds", "Time that a key waited for a worker.", "name"),
		worked:  r.Seconds("workqueue_work_duration_seconds", "Time that a worker held a key.", "name"),
	}
}

func (m workqueueMetrics) NewDepthMetric(name string) workqueue.GaugeMetric {
	return m.depth.WithLabelValues(name)
}

func (m workqueueMetrics) NewAddsMetric(name string) workqueue.CounterMetric {
	return m.adds.WithLabelValues(name)
}

func (m workqueueMetrics) NewLatencyMetric(name string) workqueue.HistogramMetric {
	return m.waited.WithLabelValues(name)
}

func (m workqueueMetrics) NewWorkDurationMetric(name string) workqueue.HistogramMetric {
	return m.worked.WithLabelValues(name)
}

func (m workqueueMetrics) NewUnfinishedWorkSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return m.unfinished.WithLabelValues(name)
}

func (m workqueueMetrics) NewLongestRunningProcessorSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return m.longest.WithLabelValues(name)
}

func (m workqueueMetrics) NewRetriesMetric(name string) workqueue.CounterMetric {
	return m.retries.WithLabelValues(name)
}
