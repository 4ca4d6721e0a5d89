// Package metrics defines the Prometheus metrics that all controllers share.
package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

const namespace = "berth"

// Registration registers collectors and remembers the failures.
type Registration struct {
	Registerer prometheus.Registerer // nil registers nothing
	Err        error
}

// Register returns collector, or its twin if the registry already has one. So several
// controllers, or several instances of one, can share a registry.
func Register[C prometheus.Collector](r *Registration, collector C) C {
	if r.Registerer == nil {
		return collector
	}
	err := r.Registerer.Register(collector)
	if twin, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := twin.ExistingCollector.(C); ok {
			return existing
		}
	}
	r.Err = errors.Join(r.Err, err)
	return collector
}

// Counter registers berth_<name>.
func (r *Registration) Counter(name, help string, labels ...string) *prometheus.CounterVec {
	options := prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}
	return Register(r, prometheus.NewCounterVec(options, labels))
}

// Gauge registers berth_<name>.
func (r *Registration) Gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	options := prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}
	return Register(r, prometheus.NewGaugeVec(options, labels))
}

// Seconds registers the histogram berth_<name>, with buckets from 1 ms to 17 minutes.
func (r *Registration) Seconds(name, help string, labels ...string) *prometheus.HistogramVec {
	options := prometheus.HistogramOpts{
		Namespace: namespace,
		Name:      name,
		Help:      help,
		Buckets:   prometheus.ExponentialBuckets(0.001, 4, 11),
	}
	return Register(r, prometheus.NewHistogramVec(options, labels))
}

// atScrape is a gauge whose values are read when Prometheus asks.
type atScrape struct {
	desc *prometheus.Desc
	read func(report func(value float64, labels ...string))
}

// GaugeAtScrape registers berth_<name>. A series ends as soon as read stops reporting it.
func (r *Registration) GaugeAtScrape(
	name, help string, labels []string, read func(report func(value float64, labels ...string)),
) {
	desc := prometheus.NewDesc(namespace+"_"+name, help, labels, nil)
	Register(r, &atScrape{desc: desc, read: read})
}

func (g *atScrape) Describe(descs chan<- *prometheus.Desc) { descs <- g.desc }

func (g *atScrape) Collect(metrics chan<- prometheus.Metric) {
	g.read(func(value float64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(g.desc, prometheus.GaugeValue, value, labels...); err == nil {
			metrics <- metric
		}
	})
}
