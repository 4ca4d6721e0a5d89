// Package imagepulljob is the ImagePullJob controller. It chooses a job's nodes, has the
// NodeImage controller ask them to pull, sums up their answers, and keeps the copies of
// the job's pull secrets that the daemons read.
package imagepulljob

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/pullsecrets"
	"github.com/berth-project/berth/pkg/controller/internal/narrowwatch"
	"github.com/berth-project/berth/pkg/controller/nodeimage"
)

// Name identifies the controller in flags, logs and metrics.
const Name = "imagepulljob"

// Config is what the controller needs from its host.
type Config struct {
	KubeClient kubernetes.Interface
	Client     versioned.Interface

	Nodes      coreinformers.NodeInformer
	NodeImages berthinformers.NodeImageInformer
	Jobs       berthinformers.ImagePullJobInformer
	// Requests must be the one that a running NodeImage controller has.
	Requests *nodeimage.Requests

	// DaemonNamespace holds the copies of pull secrets; empty means v1alpha1.DefaultDaemonNamespace.
	DaemonNamespace string
	// RegistryLimits is nil for none.
	RegistryLimits *RegistryLimits

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many jobs are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
}

// Controller reconciles ImagePullJobs.
type Controller struct {
	config     Config
	executor   executor.Executor
	nodes      corelisters.NodeLister
	nodeImages berthlisters.NodeImageLister
	jobs       berthlisters.ImagePullJobLister

	// Pods and Secrets are watched only as far as unfinished jobs name them.
	pods    *narrowwatch.Watches[*corev1.Pod]
	secrets *narrowwatch.Watches[*corev1.Secret]
	copies  *pullsecrets.Copies

	loop     *loop.Loop
	queue    loop.Queue // set before the first sync
	lines    *registryLines
	events   events.Recorder
	targets  targetCache
	turns    pace.Turns
	statuses pace.Statuses
	memories owner.Memories[memory]
}

// New asks the informers for what it needs and starts nothing. Call it before starting them.
func New(config Config) (*Controller, error) {
	hasClients := config.KubeClient != nil && config.Client != nil
	hasInformers := config.Nodes != nil && config.NodeImages != nil && config.Jobs != nil
	if !hasClients || !hasInformers || config.Requests == nil {
		return nil, errors.New("imagepulljob: Config needs both clients, all three informers and Requests")
	}
	limits := *cmp.Or(config.RegistryLimits, &RegistryLimits{})
	if err := limits.Validate(); err != nil {
		return nil, fmt.Errorf("imagepulljob: RegistryLimits: %w", err)
	}
	config.Clock = cmp.Or[clock.PassiveClock](config.Clock, clock.RealClock{})
	config.DaemonNamespace = cmp.Or(config.DaemonNamespace, v1alpha1.DefaultDaemonNamespace)

	c := &Controller{
		config:     config,
		executor:   executor.For(config.Clock),
		nodes:      config.Nodes.Lister(),
		nodeImages: config.NodeImages.Lister(),
		jobs:       config.Jobs.Lister(),
		copies:     pullsecrets.NewCopies(config.KubeClient.CoreV1(), config.DaemonNamespace),
		lines:      newRegistryLines(limits),
		statuses:   pace.NewStatuses(),
	}
	c.pods = narrowwatch.Pods(config.KubeClient, c.executor, trimPod)
	c.secrets = narrowwatch.Secrets(config.KubeClient, c.executor, trimSecret)
	if err := registerMetrics(config.Registerer, c.jobs); err != nil {
		return nil, err
	}

	var err error
	c.loop, err = loop.New(loop.Config{
		Name:       Name,
		Workers:    config.Workers,
		Executor:   c.executor,
		Registerer: config.Registerer,
		Sources: []loop.Source{
			loop.Watch(berthinformers.ToTypedImagePullJobInformer(config.Jobs).TypedInformer(), c.jobChanged),
			loop.Watch(berthinformers.ToTypedNodeImageInformer(config.NodeImages).TypedInformer(), c.nodeImageChanged),
			loop.Watch(coreinformers.ToTypedNodeInformer(config.Nodes).TypedInformer(), c.nodeChanged),
		},
		Background: c.start,
		Sync:       c.sync,
	})
	return c, err
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers and watches have stopped.
func (c *Controller) Run(ctx context.Context) error {
	defer c.pods.Stop()
	defer c.secrets.Stop()
	source := events.Source{
		Component: "imagepulljob-controller",
		Client:    c.config.KubeClient.CoreV1(),
		Executor:  c.executor,
	}
	return c.events.During(ctx, source, c.loop.Run)
}
