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
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/internal/process/preflight"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
	"github.com/berth-project/berth/pkg/controller/imagepulljob"
	"github.com/berth-project/berth/pkg/controller/nodeimage"
)

// Controller is one reconcile loop.
type Controller interface {
	Name() string
	// Run blocks until ctx ends and the controller's workers have stopped.
	Run(ctx context.Context) error
}

// Config is what the controllers need from their host.
type Config struct {
	KubeClient    kubernetes.Interface
	Client        versioned.Interface
	KubeInformers informers.SharedInformerFactory
	Informers     externalversions.SharedInformerFactory

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Controllers selects by name, as Select describes; empty means all.
	Controllers []string
	// Workers is how many objects each controller syncs at once; 0 means 8.
	Workers int

	// DaemonNamespace holds the copies of pull secrets; empty means v1alpha1.DefaultDaemonNamespace.
	DaemonNamespace string
	// NodeImageCreationDelay is how long a node must be Ready before it gets a NodeImage.
	NodeImageCreationDelay time.Duration
	// ClearManagedFields is passed on as cloneset.Config.ClearManagedFields.
	ClearManagedFields bool
}

// New builds the selected controllers. It starts nothing and touches no global.
func New(config Config) ([]Controller, error) {
	hasClients := config.KubeClient != nil && config.Client != nil
	hasInformers := config.KubeInformers != nil && config.Informers != nil
	if !hasClients || !hasInformers {
		return nil, errors.New("controller: Config needs both clients and both informer factories")
	}
	names, err := Select(config.Controllers)
	if err != nil {
		return nil, err
	}

	b := builder{
		Config:      config,
		requests:    &nodeimage.Requests{},
		pullsImages: slices.Contains(names, imagepulljob.Name),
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
// Start the informers inside work.
func AfterOpenKruise(ctx context.Context, client kubernetes.Interface, work func(context.Context) error) error {
	return preflight.GuardAgainstOpenKruise(ctx, client.CoordinationV1(), work)
}

// InstrumentClients makes the clients that are later built from config report their requests to registerer.
func InstrumentClients(config *rest.Config, registerer prometheus.Registerer) error {
	return metrics.InstrumentREST(config, registerer)
}
