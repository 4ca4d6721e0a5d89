// Command embed is a controller manager of somebody else's that links in Berth's controllers.
package main

import (
	"context"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/examples/embed/host"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		klog.Exit(err)
	}
	registry := prometheus.NewRegistry()
	server := &http.Server{
		Addr:              "127.0.0.1:8080",
		Handler:           promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		ReadHeaderTimeout: time.Second,
	}
	go func() { klog.Error(server.ListenAndServe()) }()
	if err := host.Run(ctx, config, registry); err != nil {
		klog.Exit(err)
	}
}
