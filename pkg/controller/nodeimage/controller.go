// Package nodeimage is the NodeImage controller. It keeps one NodeImage per node and is
// the only writer of their specs: it merges all jobs' requests for a node into one write.
// It also removes a new node's startup taint.
package nodeimage

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
)

// Name identifies the controller in flags, logs and metrics.
const Name = "nodeimage"

// Requests connects this controller to the ImagePullJob controller. Give both the same one.
type Requests = pulltask.Board

// Config is what the controller needs from its host.
type Config struct {
	KubeClient kubernetes.Interface
	Client     versioned.Interface

	Nodes      coreinformers.NodeInformer
	NodeImages berthinformers.NodeImageInformer
	Jobs       berthinformers.ImagePullJobInformer
	// Requests is nil if no ImagePullJob controller runs.
	Requests *Requests

	// CreationDelay is how long a node must be Ready before it gets a NodeImage.
	CreationDelay time.Duration
	// StartupTimeout is DefaultStartupTimeout if 0. To remove v1alpha1.StartupTaint takes the right to patch nodes.
	StartupTimeout time.Duration

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many nodes are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
}

// Controller reconciles NodeImages.
type Controller struct {
	config     Config
	executor   executor.Executor
	nodes      corelisters.NodeLister
	nodeImages berthlisters.NodeImageLister
	byJob      cache.TypedIndexer[*v1alpha1.NodeImage]
	jobs       berthlisters.ImagePullJobLister

	loop     *loop.Loop
	events   events.Recorder
	standing standingJobs
	memories owner.Memories[memory]
}

// New asks the informers for what it needs and starts nothing. Call it before starting them.
func New(config Config) (*Controller, error) {
	hasClients := config.KubeClient != nil && config.Client != nil
	hasInformers := config.Nodes != nil && config.NodeImages != nil && config.Jobs != nil
	if !hasClients || !hasInformers {
		return nil, errors.New("nodeimage: Config needs both clients and all three informers")
	}
	config.Clock = cmp.Or[clock.PassiveClock](config.Clock, clock.RealClock{})
	config.Requests = cmp.Or(config.Requests, &Requests{})
	config.StartupTimeout = cmp.Or(config.StartupTimeout, DefaultStartupTimeout)

	nodeImages := berthinformers.ToTypedNodeImageInformer(config.NodeImages).TypedInformer()
	if err := loop.AddIndex(nodeImages, byJobIndex, ownerUIDs); err != nil {
		return nil, err
	}
	c := &Controller{
		config:     config,
		executor:   executor.For(config.Clock),
		nodes:      config.Nodes.Lister(),
		nodeImages: config.NodeImages.Lister(),
		byJob:      nodeImages.GetTypedIndexer(),
		jobs:       config.Jobs.Lister(),
	}

	var err error
	c.loop, err = loop.New(loop.Config{
		Name:       Name,
		Workers:    config.Workers,
		Executor:   c.executor,
		Registerer: config.Registerer,
		Sources: []loop.Source{
			loop.WatchSelf(nodeImages),
			loop.Watch(coreinformers.ToTypedNodeInformer(config.Nodes).TypedInformer(), nodeChanged),
			loop.Watch(berthinformers.ToTypedImagePullJobInformer(config.Jobs).TypedInformer(), c.jobChanged),
		},
		Background: c.watchRequests,
		Sync:       c.sync,
	})
	return c, err
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers have stopped.
func (c *Controller) Run(ctx context.Context) error {
	source := events.Source{
		Component: "nodeimage-controller",
		Client:    c.config.KubeClient.CoreV1(),
		Executor:  c.executor,
	}
	return c.events.During(ctx, source, c.loop.Run)
}
