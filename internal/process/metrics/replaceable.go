package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// Replaceable collects the metrics of the latest registry that it was given. It serves a process that builds its
// controllers more than once: in a shared registry, a gauge would go on reading the first one's caches.
type Replaceable struct {
	current atomic.Pointer[prometheus.Registry]
}

// Replace ends the series of the previous registry.
func (r *Replaceable) Replace(registry *prometheus.Registry) { r.current.Store(registry) }

// Describe promises no metric, so that each registry may have others.
func (r *Replaceable) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (r *Replaceable) Collect(metrics chan<- prometheus.Metric) {
	if registry := r.current.Load(); registry != nil {
		registry.Collect(metrics)
	}
}
