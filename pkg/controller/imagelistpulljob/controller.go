// Package imagelistpulljob is the ImageListPullJob controller. It runs one ImagePullJob per image.
package imagelistpulljob

import (
	"cmp"
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apiobject"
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
const Name = "imagelistpulljob"

// Config is what the controller needs from its host.
type Config struct {
	KubeClient kubernetes.Interface
	Client     versioned.Interface

	Lists berthinformers.ImageListPullJobInformer
	Jobs  berthinformers.ImagePullJobInformer

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many lists are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
}

// Controller reconciles ImageListPullJobs.
type Controller struct {
	config   Config
	executor executor.Executor
	lists    berthlisters.ImageListPullJobLister
	jobs     cache.TypedIndexer[*v1alpha1.ImagePullJob]

	loop     *loop.Loop
	events   events.Recorder
	memories owner.Memories[memory]
}

// New asks the informers for what it needs and starts nothing. Call it before starting them.
func New(config Config) (*Controller, error) {
	hasClients := config.KubeClient != nil && config.Client != nil
	hasInformers := config.Lists != nil && config.Jobs != nil
	if !hasClients || !hasInformers {
		return nil, errors.New("imagelistpulljob: Config needs both clients and both informers")
	}
	config.Clock = cmp.Or[clock.PassiveClock](config.Clock, clock.RealClock{})

	jobs := berthinformers.ToTypedImagePullJobInformer(config.Jobs).TypedInformer()
	if err := owner.AddIndex(jobs, apiobject.ImageListPullJob); err != nil {
		return nil, err
	}
	c := &Controller{
		config:   config,
		executor: executor.For(config.Clock),
		lists:    config.Lists.Lister(),
		jobs:     jobs.GetTypedIndexer(),
	}

	var err error
	c.loop, err = loop.New(loop.Config{
		Name:       Name,
		Workers:    config.Workers,
		Executor:   c.executor,
		Registerer: config.Registerer,
		Sources: []loop.Source{
			loop.WatchSelf(berthinformers.ToTypedImageListPullJobInformer(config.Lists).TypedInformer()),
			owner.Watch(jobs, apiobject.ImageListPullJob),
		},
		Sync: c.sync,
	})
	return c, err
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers have stopped.
func (c *Controller) Run(ctx context.Context) error {
	source := events.Source{
		Component: "imagelistpulljob-controller",
		Client:    c.config.KubeClient.CoreV1(),
		Executor:  c.executor,
	}
	return c.events.During(ctx, source, c.loop.Run)
}
