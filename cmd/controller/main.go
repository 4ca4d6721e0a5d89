// Command controller runs Berth's controllers.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/cmd/controller/internal/caches"
	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/internal/process/preflight"
	"github.com/berth-project/berth/internal/process/server"
	"github.com/berth-project/berth/internal/process/version"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/controller"
	"github.com/berth-project/berth/pkg/controller/cloneset"
)

type process struct {
	*server.Command
	election *server.Election
	config   controller.Config
	qps      float32
	burst    int
	// ready is false only while a leader fills its caches.
	ready   atomic.Bool
	leading prometheus.Gauge
}

func main() {
	p := &process{Command: server.NewCommand("berth-controller", ":8080", ":8081")}
	p.election = server.NewElection(p.Flags, "berth-controller")
	p.Flags.StringSliceVar(&p.config.Controllers, "controllers", []string{"*"},
		"Controllers to run: * for all, NAME to add one, -NAME to leave one out. Names: "+
			strings.Join(controller.Names(), ", ")+".")
	p.Flags.IntVar(&p.config.Workers, "workers", 8, "Objects that each controller syncs at once.")
	p.Flags.Float32Var(&p.qps, "kube-api-qps", 0,
		"Requests a second to the API server; 0 leaves the limit to its priority and fairness.")
	p.Flags.IntVar(&p.burst, "kube-api-burst", 100, "Requests at once above --kube-api-qps, if that is set.")
	p.Flags.StringVar(&p.config.DaemonNamespace, "daemon-namespace", v1alpha1.DefaultDaemonNamespace,
		"Namespace that holds the copies of pull secrets.")
	p.Flags.DurationVar(&p.config.NodeImageCreationDelay, "nodeimage-creation-delay", 0,
		"How long a node must be Ready before it gets a NodeImage.")
	p.Flags.BoolVar(&p.config.ClearManagedFields, "clear-managed-fields", false,
		"Clear routine managedFields of pods updated in place. Saves API server time, but loses who wrote them.")
	p.Main(p.run)
}

func (p *process) run(ctx context.Context) error {
	names, err := controller.Select(p.config.Controllers)
	if err != nil {
		return fmt.Errorf("--controllers: %w", err)
	}
	if p.config.Workers < 1 || p.burst < 1 {
		return errors.New("--workers and --kube-api-burst must be at least 1")
	}
	restConfig, namespace, err := p.RESTConfig()
	if err != nil {
		return err
	}
	p.election.Namespace = cmp.Or(p.election.Namespace, namespace)
	if err := preflight.Check(ctx, restConfig, p.needs(names)); err != nil {
		return err
	}

	registry := server.NewRegistry()
	p.config.Registerer = registry
	if err := controller.InstrumentClients(restConfig, registry); err != nil {
		return err
	}
	controllers, err := p.build(restConfig, names)
	if err != nil {
		return err
	}
	p.ready.Store(true)
	r := &metrics.Registration{Registerer: registry}
	p.leading = r.Gauge("leader", "1 while this process runs the controllers.").WithLabelValues()
	metrics.ReportCacheSync(r, p.config.KubeInformers, p.config.Informers)
	stop, err := p.Endpoints.Serve(ctx, registry, p.election.Healthy, p.checkReady)
	if err != nil {
		return err
	}
	defer stop()

	klog.FromContext(ctx).Info("Starting", "version", version.String(), "controllers", names)
	return p.election.Lead(ctx, restConfig, func(ctx context.Context) error {
		return controller.AfterOpenKruise(ctx, p.config.KubeClient, func(ctx context.Context) error {
			return p.lead(ctx, controllers)
		})
	})
}

func (p *process) needs(names []string) (needs []preflight.Need) {
	needs = preflight.ForControllers(names)
	if p.election.Enabled {
		needs = append(needs, preflight.ForLease(p.election.Namespace, p.election.Name)...)
	}
	return needs
}

func (p *process) build(restConfig *rest.Config, names []string) (controllers []controller.Controller, err error) {
	restConfig = server.Limited(restConfig, p.qps, p.burst)
	restConfig.Wrap(p.election.Fence)
	p.config.KubeClient, err = kubernetes.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	p.config.Client, err = versioned.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	p.config.KubeInformers = caches.Kube(p.config.KubeClient)
	p.config.Informers = caches.Berth(p.config.Client)
	if slices.Contains(names, cloneset.Name) {
		caches.NarrowToCloneSets(p.config.KubeInformers)
	}
	return controller.New(p.config)
}

func (p *process) lead(ctx context.Context, controllers []controller.Controller) error {
	ctx, cancel := context.WithCancel(ctx)
	defer p.config.KubeInformers.Shutdown()
	defer p.config.Informers.Shutdown()
	defer cancel()

	p.leading.Set(1)
	defer p.leading.Set(0)
	p.ready.Store(false)
	p.config.KubeInformers.StartWithContext(ctx)
	p.config.Informers.StartWithContext(ctx)
	p.config.KubeInformers.WaitForCacheSyncWithContext(ctx)
	p.config.Informers.WaitForCacheSyncWithContext(ctx)
	p.ready.Store(ctx.Err() == nil)
	return controller.Run(ctx, controllers)
}

func (p *process) checkReady(*http.Request) error {
	if !p.ready.Load() {
		return errors.New("the caches are not filled yet")
	}
	return nil
}
