// Package imagepulljob is the ImagePullJob controller. It chooses a job's nodes, has the
// NodeImage controller ask them to pull, sums up their answers, and keeps the copies of
// the job's pull secrets that the daemons read.
package imagepulljob

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/narrowwatch"
	"github.com/berth-project/berth/pkg/controller/imagepulljob/internal/pullsecrets"
	"github.com/berth-project/berth/pkg/controller/nodeimage"
)

// Name identifies the controller in flags, logs and metrics.
const Name = "imagepulljob"

// eventBatch lets the answers of many nodes share a sync.
const eventBatch = 20 * time.Millisecond

// sweepKey is no job's. Its sync removes the secret copies of jobs that are gone.
var sweepKey = cache.ObjectName{Name: "(secret copies)"}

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

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many jobs are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
}

// Controller reconciles ImagePullJobs.
type Controller struct {
	executor   executor.Executor
	config     Config
	nodes      corelisters.NodeLister
	nodeImages berthlisters.NodeImageLister
	jobs       berthlisters.ImagePullJobLister

	// Pods and Secrets are watched only as far as unfinished jobs name them.
	pods    *narrowwatch.Watches[*corev1.Pod]
	secrets *narrowwatch.Watches[*corev1.Secret]
	copies  *pullsecrets.Copies

	loop     *loop.Loop
	events   events.Recorder
	roster   roster
	turns    pace.Turns
	statuses pace.Statuses
	memories owner.Memories[memory]
}

// New asks the informers for what it needs and starts nothing. Call it before starting them.
func New(config Config) (*Controller, error) {
	if config.KubeClient == nil || config.Client == nil || config.Nodes == nil || config.NodeImages == nil || config.Jobs == nil || config.Requests == nil {
		return nil, errors.New("imagepulljob: Config needs both clients, all three informers and Requests")
	}
	config.Clock = cmp.Or[clock.PassiveClock](config.Clock, clock.RealClock{})
	work := executor.For(config.Clock)
	c := &Controller{
		executor: work,
		config:   config, statuses: pace.NewStatuses(), nodes: config.Nodes.Lister(), nodeImages: config.NodeImages.Lister(), jobs: config.Jobs.Lister(),
		pods: narrowwatch.Pods(config.KubeClient, work), secrets: narrowwatch.Secrets(config.KubeClient, work),
		copies: pullsecrets.NewCopies(config.KubeClient.CoreV1(), cmp.Or(config.DaemonNamespace, v1alpha1.DefaultDaemonNamespace)),
	}
	err := registerMetrics(config.Registerer, c.jobs)
	if err != nil {
		return nil, err
	}
	c.loop, err = loop.New(loop.Config{
		Executor: c.executor,
		Name:     Name, Workers: config.Workers, Registerer: config.Registerer, Sync: c.sync,
		Sources: []loop.Source{
			loop.Watch(berthinformers.ToTypedImagePullJobInformer(config.Jobs).TypedInformer(), c.jobChanged),
			loop.Watch(berthinformers.ToTypedNodeImageInformer(config.NodeImages).TypedInformer(), c.nodeImageChanged),
			loop.Watch(coreinformers.ToTypedNodeInformer(config.Nodes).TypedInformer(), c.nodeChanged),
		},
		Background: func(ctx context.Context, queue loop.Queue) {
			queue.Add(sweepKey)
			changed := func(job cache.ObjectName) { queue.AddAfter(job, eventBatch) }
			c.pods.Start(ctx, changed)
			c.secrets.Start(ctx, changed)
		},
	})
	return c, err
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers and watches have stopped.
func (c *Controller) Run(ctx context.Context) error {
	defer c.pods.Stop()
	defer c.secrets.Stop()
	return c.events.During(ctx, events.Source{Component: "imagepulljob-controller", Client: c.config.KubeClient.CoreV1(), Executor: c.executor}, c.loop.Run)
}

func (c *Controller) jobChanged(queue loop.Queue, before, after *v1alpha1.ImagePullJob) {
	queue.Add(cache.MetaObjectToName(cmp.Or(after, before)))
	if before != nil && (after == nil || after.UID != before.UID) && mayHaveCopies(before) {
		queue.Add(sweepKey) // someone may have removed the finalizer
	}
}

// nodeImageChanged wakes only the jobs whose own entries changed, unless the node as a whole did.
func (c *Controller) nodeImageChanged(queue loop.Queue, before, after *v1alpha1.NodeImage) {
	if before == nil || after == nil || !labels.Equals(before.Labels, after.Labels) ||
		pulltask.ObstacleOn(nil, before).Cause != pulltask.ObstacleOn(nil, after).Cause {
		c.wakeUnfinished(queue)
		return
	}
	for _, job := range pulltask.ChangedOwners(before, after) {
		queue.AddAfter(cache.NewObjectName(job.Namespace, job.Name), eventBatch)
	}
}

func (c *Controller) nodeChanged(queue loop.Queue, before, after *corev1.Node) {
	if pulltask.NodeChanged(before, after) {
		c.wakeUnfinished(queue)
	}
}

func (c *Controller) wakeUnfinished(queue loop.Queue) {
	jobs, _ := c.jobs.List(labels.Everything())
	for _, job := range jobs {
		if unfinished(job) {
			queue.AddAfter(cache.MetaObjectToName(job), eventBatch)
		}
	}
}

func unfinished(job *v1alpha1.ImagePullJob) bool {
	return job != nil && job.DeletionTimestamp == nil && job.Status.CompletionTime == nil
}
