// Package cloneset is the CloneSet controller. It observes a set through informers, has
// the planner decide, and carries out the plan.
package cloneset

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// Name identifies the controller in flags, logs and metrics.
const Name = "cloneset"

const kind = clonesetplan.Kind

// Config is what the controller needs from its host.
type Config struct {
	KubeClient kubernetes.Interface
	Client     versioned.Interface

	CloneSets berthinformers.CloneSetInformer
	// Pods must hold at least those with the label v1alpha1.InstanceIDLabel.
	Pods coreinformers.PodInformer
	// Revisions must hold at least those with the label controller.kubernetes.io/hash.
	Revisions appsinformers.ControllerRevisionInformer
	// Claims must hold at least those with the label v1alpha1.InstanceIDLabel.
	Claims coreinformers.PersistentVolumeClaimInformer
	Nodes  coreinformers.NodeInformer
	// Images is nil if the image controllers do not run. Rollouts then do not pull first, or use a daemon to restart containers.
	Images *ImageInformers

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many sets are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
	// ClearManagedFields lets in-place updates clear a pod's managedFields if they name only its creator
	// and writers of its status. Later writes cost the API server less, but nothing records who made them.
	ClearManagedFields bool
}

// Controller reconciles CloneSets.
type Controller struct {
	kube     kubernetes.Interface
	client   versioned.Interface
	clock    clock.PassiveClock
	executor executor.Executor

	clearManagedFields bool

	sets       berthlisters.CloneSetLister
	pods       cache.TypedIndexer[*corev1.Pod]
	revisions  cache.TypedIndexer[*appsv1.ControllerRevision]
	claims     cache.TypedIndexer[*corev1.PersistentVolumeClaim]
	nodes      corelisters.NodeLister
	cachedPods inplace.PodAdapter
	images     *imageCaches

	loop     *loop.Loop
	queue    loop.Queue // set before the first sync
	events   events.Recorder
	metrics  updateMetrics
	statuses pace.Statuses
	memories owner.Memories[memory]
}

// New asks the informers for what it needs and starts nothing. Call it before starting them.
func New(config Config) (*Controller, error) {
	if config.KubeClient == nil || config.Client == nil || config.CloneSets == nil || config.Pods == nil || config.Revisions == nil ||
		config.Claims == nil || config.Nodes == nil {
		return nil, errors.New("cloneset: Config needs both clients and all five informers")
	}
	if config.Clock == nil {
		config.Clock = clock.RealClock{}
	}
	sets := berthinformers.ToTypedCloneSetInformer(config.CloneSets).TypedInformer()
	pods := coreinformers.ToTypedPodInformer(config.Pods).TypedInformer()
	revisions := appsinformers.ToTypedControllerRevisionInformer(config.Revisions).TypedInformer()
	claims := coreinformers.ToTypedPersistentVolumeClaimInformer(config.Claims).TypedInformer()
	err := errors.Join(
		loop.AddNamespaceIndex(sets),
		owner.AddIndex(pods, kind), owner.AddOrphanIndex(pods, v1alpha1.InstanceIDLabel),
		owner.AddIndex(revisions, kind), owner.AddOrphanIndex(revisions, revision.HashLabel),
		owner.AddIndex(claims, kind), owner.AddOrphanIndex(claims, v1alpha1.InstanceIDLabel),
	)
	if err != nil {
		return nil, err
	}

	c := &Controller{
		kube:       config.KubeClient,
		client:     config.Client,
		clock:      config.Clock,
		executor:   executor.For(config.Clock),
		statuses:   pace.NewStatuses(),
		sets:       config.CloneSets.Lister(),
		pods:       pods.GetTypedIndexer(),
		revisions:  revisions.GetTypedIndexer(),
		claims:     claims.GetTypedIndexer(),
		nodes:      config.Nodes.Lister(),
		cachedPods: inplace.NewInformerAdapter(config.Pods.Lister(), config.KubeClient.CoreV1()),

		clearManagedFields: config.ClearManagedFields,
	}
	sources := []loop.Source{
		loop.WatchSelf(sets), owner.Watch(pods, kind), owner.Watch(revisions, kind), owner.Watch(claims, kind),
		watchOrphans(pods, v1alpha1.InstanceIDLabel, c.sets),
		watchOrphans(revisions, revision.HashLabel, c.sets),
		watchOrphans(claims, v1alpha1.InstanceIDLabel, c.sets),
		loop.Watch(pods, queueOrphan),
		// Nodes queue nothing; the first sync only waits for their cache.
		loop.Watch(coreinformers.ToTypedNodeInformer(config.Nodes).TypedInformer(), func(loop.Queue, *corev1.Node, *corev1.Node) {}),
	}
	if c.metrics, err = registerMetrics(config.Registerer, c.sets); err != nil {
		return nil, err
	}
	if config.Images != nil {
		if c.images, err = newImageCaches(config.Images); err != nil {
			return nil, err
		}
		sources = append(sources, c.images.sources...)
	}
	c.loop, err = loop.New(loop.Config{
		Name: Name, Executor: c.executor, Workers: config.Workers, Registerer: config.Registerer, Sync: c.sync, Sources: sources,
		Background: func(_ context.Context, queue loop.Queue) {
			c.queue = queue
			queue.Add(sweepKey)
		},
	})
	return c, err
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers have stopped.
func (c *Controller) Run(ctx context.Context) error {
	return c.events.During(ctx, events.Source{Component: "cloneset-controller", Client: c.kube.CoreV1(), Executor: c.executor}, c.loop.Run)
}
