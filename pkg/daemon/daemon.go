// Package daemon is the node agent. It watches its node's NodeImage, pulls what that asks
// for through the container runtime, and reports in its status. It also restarts containers
// for the in-place updates that change no image, and reports their exits for those that do.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/credentials"
	"github.com/berth-project/berth/pkg/daemon/internal/cri"
)

// Daemon serves one node.
type Daemon struct {
	config   Config
	informer berthinformers.NodeImageIndexInformer
	loop     *loop.Loop
	events   events.Recorder
	metrics  pullMetrics

	runtime *cri.Runtime
	health  *runtimeHealth
	plugins []*credentials.Plugin
	workers workers
	// restarter is nil unless configured.
	restarter *restarter

	// wake queues a sync, and running counts the goroutines that Run must wait for.
	wake    func()
	running sync.WaitGroup

	// mu guards tasks and their statuses.
	mu       sync.Mutex
	tasks    map[imageref.Key]*task
	reporter reporter
}

// New checks the configuration and starts nothing.
func New(config Config) (*Daemon, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.Namespace = cmp.Or(config.Namespace, v1alpha1.DefaultDaemonNamespace)
	config.ImageDisk = cmp.Or(config.ImageDisk, "/")
	config.DiskFullPercent = cmp.Or(config.DiskFullPercent, DefaultDiskFullPercent)
	sockets, err := config.runtimeSockets()
	if err != nil {
		return nil, err
	}
	plugins, err := config.loadCredentialProviders()
	if err != nil {
		return nil, err
	}
	metrics, err := newPullMetrics(config.Registerer)
	if err != nil {
		return nil, err
	}
	d := &Daemon{
		config:   config,
		informer: newNodeImageInformer(config.Client, config.NodeName),
		metrics:  metrics,
		runtime:  cri.New(sockets),
		health:   newRuntimeHealth(),
		plugins:  plugins,
		workers:  workers{limit: cmp.Or(config.ConcurrentPulls, DefaultConcurrentPulls)},
		tasks:    map[imageref.Key]*task{},
		reporter: reporter{
			limiter:     rate.NewLimiter(writesPerSecond, writeBurst),
			exitLimiter: rate.NewLimiter(exitWritesPerSecond, exitWriteBurst),
		},
	}
	if config.RestartContainers {
		d.restarter, err = newRestarter(d)
		if err != nil {
			return nil, err
		}
	}
	d.loop, err = loop.New(loop.Config{
		Name:       "daemon",
		Workers:    1,
		Registerer: config.Registerer,
		Sources:    []loop.Source{loop.WatchSelf(d.informer)},
		Sync:       d.sync,
		Background: d.startWatchingRuntime,
	})
	return d, err
}

func newNodeImageInformer(client versioned.Interface, node string) berthinformers.NodeImageIndexInformer {
	return berthinformers.NewTypedFilteredNodeImageInformer(client, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, node).String()
	})
}

// startWatchingRuntime has changes in the runtime's health, its images and its containers bring a sync.
func (d *Daemon) startWatchingRuntime(ctx context.Context, queue loop.Queue) {
	d.wake = func() { queue.Add(cache.ObjectName{Name: d.config.NodeName}) }
	d.running.Go(func() { d.watchHealth(ctx) })
	d.running.Go(func() { wait.UntilWithContext(ctx, d.checkImages, checkImagesEvery) })
	if d.restarter != nil {
		d.running.Go(func() { d.restarter.exits.run(ctx) })
	}
}

// Run works until ctx ends, and returns when its pulls have been cancelled.
func (d *Daemon) Run(ctx context.Context) error {
	defer d.runtime.Close()
	source := events.Source{
		Component: "kruise-daemon-imagepuller",
		Client:    d.config.KubeClient,
		Executor:  executor.Goroutines{},
	}
	return d.events.During(ctx, source, d.runLoops)
}

func (d *Daemon) runLoops(ctx context.Context) error {
	defer d.running.Wait()
	loops, ctx := errgroup.WithContext(ctx)
	d.running.Go(func() { d.informer.RunWithContext(ctx) })
	loops.Go(func() error { return d.loop.Run(ctx) })
	if d.restarter != nil {
		d.running.Go(func() { d.restarter.pods.RunWithContext(ctx) })
		loops.Go(func() error { return d.restarter.loop.Run(ctx) })
	}
	return loops.Wait()
}

// Ready returns nil once the daemon watches its NodeImage and can pull.
func (d *Daemon) Ready() error {
	if !d.informer.HasSynced() {
		return errors.New("the NodeImage is not watched yet")
	}
	if state := d.health.get(); !state.canPull {
		return errors.New(cmp.Or(state.message, "the container runtime is not probed yet"))
	}
	return nil
}

// cached returns the node's NodeImage, or nil.
func (d *Daemon) cached() *v1alpha1.NodeImage {
	object, _, _ := d.informer.GetStore().GetByKey(d.config.NodeName)
	nodeImage, _ := object.(*v1alpha1.NodeImage)
	return nodeImage
}
