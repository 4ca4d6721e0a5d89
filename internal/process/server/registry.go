package server

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/internal/process/version"
)

// NewRegistry returns a registry with the process's own metrics. A process calls it once, before it starts informers.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	r := &metrics.Registration{Registerer: registry}
	buildInfo := r.Gauge("build_info", "Always 1.", "version", "go_version")
	buildInfo.WithLabelValues(version.String(), runtime.Version()).Set(1)
	metrics.CountCacheErrors(r)
	return registry
}
