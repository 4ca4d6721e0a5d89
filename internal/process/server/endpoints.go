package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"time"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/internal/process/version"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"
)

const off = "0"

// Endpoints are a server's HTTP routes.
type Endpoints struct {
	metricsAddress, healthAddress, pprofAddress string
}

// Check returns what is wrong, or nil.
type Check func(*http.Request) error

// NewRegistry returns a registry with the process's own metrics. A process calls it once, before it starts informers.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	(&metrics.Registration{Registerer: registry}).Gauge("build_info", "Always 1.", "version", "go_version").WithLabelValues(version.String(), runtime.Version()).Set(1)
	metrics.CountCacheErrors(&metrics.Registration{Registerer: registry})
	return registry
}

// Serve listens on the configured addresses until stop is called. Routes may share an address.
func (e Endpoints) Serve(ctx context.Context, gatherer prometheus.Gatherer, healthy, ready Check) (stop func(), err error) {
	muxes := map[string]*http.ServeMux{}
	route := func(address, path string, handler http.Handler) {
		if address == off || address == "" {
			return
		}
		if muxes[address] == nil {
			muxes[address] = http.NewServeMux()
		}
		muxes[address].Handle(path, handler)
	}
	route(e.metricsAddress, "/metrics", promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{}))
	route(e.healthAddress, "/healthz", healthy)
	route(e.healthAddress, "/readyz", ready)
	route(e.pprofAddress, "/debug/pprof/", http.HandlerFunc(pprof.Index))
	route(e.pprofAddress, "/debug/pprof/profile", http.HandlerFunc(pprof.Profile))
	route(e.pprofAddress, "/debug/pprof/trace", http.HandlerFunc(pprof.Trace))

	var servers []*http.Server
	stop = func() {
		for _, server := range servers {
			_ = server.Close()
		}
	}
	for address, mux := range muxes {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			stop()
			return nil, fmt.Errorf("serving HTTP: %w", err)
		}
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		servers = append(servers, server)
		go func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				klog.FromContext(ctx).Error(err, "HTTP server stopped", "address", address)
			}
		}()
	}
	return stop, nil
}

func (c Check) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := c(r); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}
