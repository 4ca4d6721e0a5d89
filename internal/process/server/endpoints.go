package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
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

// Serve listens on the configured addresses until stop is called. Routes may share an address.
func (e Endpoints) Serve(
	ctx context.Context, gatherer prometheus.Gatherer, healthy, ready Check,
) (stop func(), err error) {
	var servers []*http.Server
	stop = func() {
		for _, server := range servers {
			_ = server.Close()
		}
	}
	for address, mux := range e.routes(gatherer, healthy, ready) {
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

// routes returns the routes of each address that is not turned off.
func (e Endpoints) routes(gatherer prometheus.Gatherer, healthy, ready Check) map[string]*http.ServeMux {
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
	return muxes
}

func (c Check) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := c(r); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}
