// Package nodeimage is the NodeImage controller. It keeps one NodeImage per node and is
// the only writer of their specs: it merges all jobs' requests for a node into one write.
package nodeimage

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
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

const (
	byJobIndex = "berth.dev/pull-job"
	// requestBatch lets jobs that start together share a write.
	requestBatch = 20 * time.Millisecond
)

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

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many nodes are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
}

// Controller reconciles NodeImages.
type Controller struct {
	executor   executor.Executor
	config     Config
	nodes      corelisters.NodeLister
	nodeImages berthlisters.NodeImageLister
	byJob      cache.TypedIndexer[*v1alpha1.NodeImage]
	jobs       berthlisters.ImagePullJobLister

	loop    *loop.Loop
	events  events.Recorder
	written owner.Memories[memory]
}

// New asks the informers for what it needs and starts nothing. Call it before starting them.
func New(config Config) (*Controller, error) {
	if config.KubeClient == nil || config.Client == nil || config.Nodes == nil || config.NodeImages == nil || config.Jobs == nil {
		return nil, errors.New("nodeimage: Config needs both clients and all three informers")
	}
	config.Clock = cmp.Or[clock.PassiveClock](config.Clock, clock.RealClock{})
	config.Requests = cmp.Or(config.Requests, &Requests{})
	nodeImages := berthinformers.ToTypedNodeImageInformer(config.NodeImages).TypedInformer()
	if err := loop.AddIndex(nodeImages, byJobIndex, jobUIDs); err != nil {
		return nil, err
	}

	work := executor.For(config.Clock)
	c := &Controller{
		executor: work,
		config:   config, nodes: config.Nodes.Lister(), nodeImages: config.NodeImages.Lister(),
		byJob: nodeImages.GetTypedIndexer(), jobs: config.Jobs.Lister(),
	}
	var err error
	c.loop, err = loop.New(loop.Config{
		Executor: c.executor,
		Name:     Name, Workers: config.Workers, Registerer: config.Registerer, Sync: c.sync,
		Sources: []loop.Source{
			loop.WatchSelf(nodeImages),
			loop.Watch(coreinformers.ToTypedNodeInformer(config.Nodes).TypedInformer(), nodeChanged),
			loop.Watch(berthinformers.ToTypedImagePullJobInformer(config.Jobs).TypedInformer(), c.jobChanged),
		},
		Background: func(_ context.Context, queue loop.Queue) {
			config.Requests.Notify(func(node string) { queue.AddAfter(cache.ObjectName{Name: node}, requestBatch) })
		},
	})
	return c, err
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers have stopped.
func (c *Controller) Run(ctx context.Context) error {
	return c.events.During(ctx, events.Source{Component: "nodeimage-controller", Client: c.config.KubeClient.CoreV1(), Executor: c.executor}, c.loop.Run)
}

func jobUIDs(nodeImage *v1alpha1.NodeImage) (uids []string) {
	for _, image := range nodeImage.Spec.Images {
		for i := range image.Tags {
			for _, ref := range image.Tags[i].OwnerReferences {
				uids = append(uids, string(ref.UID))
			}
		}
	}
	return uids
}

func nodeChanged(queue loop.Queue, before, after *corev1.Node) {
	if pulltask.NodeChanged(before, after) {
		queue.Add(cache.ObjectName{Name: cmp.Or(after, before).Name})
	}
}

// jobChanged queues a job's nodes when its entries may go: it has ended, or is deleted.
func (c *Controller) jobChanged(queue loop.Queue, before, after *v1alpha1.ImagePullJob) {
	if before == nil || standingOf(before, before.UID) == standingOf(after, before.UID) {
		return
	}
	nodeImages, _ := c.byJob.ByTypedIndex(byJobIndex, string(before.UID))
	for _, nodeImage := range nodeImages {
		queue.Add(cache.ObjectName{Name: nodeImage.Name})
	}
}
