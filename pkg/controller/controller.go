// Package controller gives a host binary Berth's controllers.
//
// The host owns the clients, the informer factories, leader election and the metrics
// endpoint. It calls [New], starts the factories, and calls [Run] while it leads:
//
//	controllers, err := controller.New(controller.Config{...})
//	kubeInformers.StartWithContext(ctx)
//	berthInformers.StartWithContext(ctx)
//	err = controller.Run(ctx, controllers)
//
// Start the factories after winning the lease. A cache that was filled earlier may lack
// the previous leader's last writes.
package controller

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/internal/process/preflight"
	"github.com/berth-project/berth/pkg/controller/cloneset"
	"github.com/berth-project/berth/pkg/controller/imagepulljob"
	"github.com/berth-project/berth/pkg/controller/keepwarm"
	"github.com/berth-project/berth/pkg/controller/nodeimage"
)

// Controller is one reconcile loop.
type Controller interface {
	Name() string
	// Run blocks until ctx ends and the controller's workers have stopped.
	Run(ctx context.Context) error
}

// New builds the selected controllers. It starts nothing and touches no global.
func New(config Config) ([]Controller, error) {
	names, err := config.selected()
	if err != nil {
		return nil, err
	}
	if err := config.validate(names); err != nil {
		return nil, err
	}

	b := builder{
		Config:        config,
		requests:      &nodeimage.Requests{},
		pullsImages:   slices.Contains(names, imagepulljob.Name),
		runsCloneSets: slices.Contains(names, cloneset.Name),
	}
	if config.KeepWarm {
		names = append(names, keepwarm.Name)
	}
	controllers := make([]Controller, len(names))
	for i, name := range names {
		controllers[i], err = b.build(name)
		if err != nil {
			return nil, err
		}
	}
	return controllers, nil
}

// Run runs the controllers until ctx ends or one fails, and returns when all have stopped.
func Run(ctx context.Context, controllers []Controller) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range controllers {
		group.Go(func() error { return c.Run(ctx) })
	}
	return group.Wait()
}

// AfterOpenKruise calls work once OpenKruise's manager has stopped renewing its lease, and logs
// why it waits. If the manager comes back, it ends work's context and returns an error.
// Start the informers inside work. The workload controller does not overlap with OpenKruise, and may run outside.
func AfterOpenKruise(ctx context.Context, client kubernetes.Interface, work func(context.Context) error) error {
	return preflight.GuardAgainstOpenKruise(ctx, client.CoordinationV1(), work)
}

// InstrumentClients makes the clients that are later built from config report their requests to registerer.
func InstrumentClients(config *rest.Config, registerer prometheus.Registerer) error {
	return metrics.InstrumentREST(config, registerer)
}
