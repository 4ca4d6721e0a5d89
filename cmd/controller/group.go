package main

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-project/berth/cmd/controller/internal/caches"
	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/pkg/controller"
	"github.com/berth-project/berth/pkg/controller/cloneset"
	"github.com/berth-project/berth/pkg/controller/workload"
)

// factory is any generated factory of shared informers.
type factory interface {
	metrics.InformerFactory
	StartWithContext(ctx context.Context)
	Shutdown()
}

// group is some controllers with their caches and metrics. It runs only once, since an informer cannot start again.
type group struct {
	controllers []controller.Controller
	factories   []factory
	registry    *prometheus.Registry
}

// newGroup starts nothing.
func (p *process) newGroup(chosen choice) (*group, error) {
	g := &group{registry: prometheus.NewRegistry()}
	config := p.config
	config.Controllers = chosen.names
	config.KeepWarm = chosen.keepWarm
	config.Registerer = g.registry
	config.KubeInformers = caches.Kube(config.KubeClient)
	config.Informers = caches.Berth(config.Client)
	rollouts := caches.Rollouts(p.rollouts)
	g.factories = []factory{config.KubeInformers, config.Informers, rollouts}
	if chosen.policies {
		config.Policies = &controller.PolicyConfig{Client: p.rollouts, Informers: rollouts, Prometheus: p.prometheus}
	}
	if slices.Contains(chosen.names, cloneset.Name) {
		caches.NarrowToCloneSets(config.KubeInformers)
	}
	if slices.Contains(chosen.names, workload.Name) {
		config.Workloads = &controller.WorkloadConfig{
			Client:        p.rollouts,
			Informers:     rollouts,
			KubeInformers: caches.Kube(config.KubeClient),
			ForeignPulls:  chosen.foreignPulls,
		}
		caches.NarrowToWorkloads(config.Workloads.KubeInformers)
		g.factories = append(g.factories, config.Workloads.KubeInformers)
	}

	var err error
	g.controllers, err = controller.New(config)
	if err != nil {
		return nil, err
	}
	r := &metrics.Registration{Registerer: g.registry}
	metrics.ReportCacheSync(r, g.factories...)
	return g, r.Err
}

// run fills the caches, calls filled, and runs the controllers until ctx ends. It returns when all has stopped.
func (g *group) run(ctx context.Context, filled func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer g.shutDown()
	defer cancel()

	for _, factory := range g.factories {
		factory.StartWithContext(ctx)
	}
	for _, factory := range g.factories {
		factory.WaitForCacheSyncWithContext(ctx)
	}
	if ctx.Err() == nil {
		filled()
	}
	return controller.Run(ctx, g.controllers)
}

func (g *group) shutDown() {
	for _, factory := range g.factories {
		factory.Shutdown()
	}
}
