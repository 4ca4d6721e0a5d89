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
	"fmt"
	"slices"
	"strings"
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
	"github.com/berth-project/berth/pkg/controller/cloneset"
	"github.com/berth-project/berth/pkg/controller/imagelistpulljob"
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

// Names lists all controllers.
func Names() []string {
	return []string{cloneset.Name, imagepulljob.Name, imagelistpulljob.Name, nodeimage.Name}
}

// Select resolves a list in which "*" means all controllers, "name" adds one and "-name"
// removes one. A list with nothing but removals starts from all.
func Select(list []string) ([]string, error) {
	all := slices.Contains(list, "*") || !slices.ContainsFunc(list, func(item string) bool { return !strings.HasPrefix(item, "-") })
	for _, item := range list {
		if name := strings.TrimPrefix(item, "-"); item != "*" && !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("unknown controller %q: choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	selected := slices.DeleteFunc(Names(), func(name string) bool {
		return slices.Contains(list, "-"+name) || (!all && !slices.Contains(list, name))
	})
	if len(selected) == 0 {
		return nil, errors.New("no controller is selected")
	}
	if slices.Contains(selected, imagepulljob.Name) && !slices.Contains(selected, nodeimage.Name) {
		return nil, fmt.Errorf("%s needs %s in the same process, to write its requests", imagepulljob.Name, nodeimage.Name)
	}
	return selected, nil
}

// New builds the selected controllers. It starts nothing and touches no global.
func New(config Config) ([]Controller, error) {
	if config.KubeClient == nil || config.Client == nil || config.KubeInformers == nil || config.Informers == nil {
		return nil, errors.New("controller: Config needs both clients and both informer factories")
	}
	names, err := Select(config.Controllers)
	if err != nil {
		return nil, err
	}
	controllers := make([]Controller, len(names))
	requests := &nodeimage.Requests{}
	for i, name := range names {
		if controllers[i], err = build(name, config, requests, slices.Contains(names, imagepulljob.Name)); err != nil {
			return nil, err
		}
	}
	return controllers, nil
}

func build(name string, config Config, requests *nodeimage.Requests, pulling bool) (Controller, error) {
	core, apps := config.KubeInformers.Core().V1(), config.Informers.Apps().V1alpha1()
	switch name {
	case cloneset.Name:
		var images *cloneset.ImageInformers
		if pulling {
			images = &cloneset.ImageInformers{NodeImages: apps.NodeImages(), Jobs: apps.ImagePullJobs()}
		}
		return cloneset.New(cloneset.Config{
			KubeClient: config.KubeClient, Client: config.Client, Registerer: config.Registerer, Workers: config.Workers,
			CloneSets: apps.CloneSets(), Pods: core.Pods(), Revisions: config.KubeInformers.Apps().V1().ControllerRevisions(),
			Claims: core.PersistentVolumeClaims(), Nodes: core.Nodes(), Images: images,
			ClearManagedFields: config.ClearManagedFields,
		})
	case imagepulljob.Name:
		return imagepulljob.New(imagepulljob.Config{
			KubeClient: config.KubeClient, Client: config.Client, Registerer: config.Registerer, Workers: config.Workers,
			Nodes: core.Nodes(), NodeImages: apps.NodeImages(), Jobs: apps.ImagePullJobs(), Requests: requests, DaemonNamespace: config.DaemonNamespace,
		})
	case imagelistpulljob.Name:
		return imagelistpulljob.New(imagelistpulljob.Config{
			KubeClient: config.KubeClient, Client: config.Client, Registerer: config.Registerer, Workers: config.Workers,
			Lists: apps.ImageListPullJobs(), Jobs: apps.ImagePullJobs(),
		})
	case nodeimage.Name:
		return nodeimage.New(nodeimage.Config{
			KubeClient: config.KubeClient, Client: config.Client, Registerer: config.Registerer, Workers: config.Workers,
			Nodes: core.Nodes(), NodeImages: apps.NodeImages(), Jobs: apps.ImagePullJobs(), Requests: requests, CreationDelay: config.NodeImageCreationDelay,
		})
	default:
		return nil, fmt.Errorf("unknown controller %q", name)
	}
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
