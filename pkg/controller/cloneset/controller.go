// Package cloneset is the CloneSet controller. It observes a set through informers, has the planner decide, and
// carries out the plan. Start with setSync.run.
package cloneset

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	"github.com/prometheus/client_golang/prometheus"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	rolloutsversioned "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	rolloutsinformers "github.com/berth-project/berth/pkg/client/rollouts/informers/externalversions/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/configwatch"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/rolloutstate"
)

// Name identifies the controller in flags, logs and metrics.
const Name = "cloneset"

const kind = apiobject.CloneSet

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
	// Images is nil if the image controllers do not run. Rollouts then do not pull first, or use a daemon to restart
	// containers.
	Images *ImageInformers
	// Steps is nil if the host serves no RolloutPolicies. A set that names one is then not updated.
	Steps *Steps

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many sets are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
	// ClearManagedFields lets in-place updates clear a pod's managedFields if they name only its creator
	// and writers of its status. Later writes cost the API server less, but nothing records who made them.
	ClearManagedFields bool
	// KeyNamespace is where the controller makes the Secret berth-config-key, when a set first follows a Secret.
	// If it is empty, sets follow only ConfigMaps.
	KeyNamespace string
}

// ImageInformers let a rollout wait until a pod's node has the new image.
type ImageInformers struct {
	NodeImages berthinformers.NodeImageInformer
	Jobs       berthinformers.ImagePullJobInformer
}

// Steps let a set roll out by a RolloutPolicy.
type Steps struct {
	Client   rolloutsversioned.Interface
	States   rolloutsinformers.RolloutStateInformer
	Policies rolloutsinformers.RolloutPolicyInformer
	// Prometheus answers the policies' checks. If it is nil, a policy that has checks holds its rollouts.
	Prometheus *api.Config
}

func (config *Config) validate() error {
	hasClients := config.KubeClient != nil && config.Client != nil
	hasOwnedInformers := config.Pods != nil && config.Revisions != nil && config.Claims != nil
	hasInformers := hasOwnedInformers && config.CloneSets != nil && config.Nodes != nil
	if !hasClients || !hasInformers {
		return errors.New("cloneset: Config needs both clients and all five informers")
	}
	if images := config.Images; images != nil && (images.NodeImages == nil || images.Jobs == nil) {
		return errors.New("cloneset: ImageInformers needs both informers")
	}
	if s := config.Steps; s != nil && (s.Client == nil || s.States == nil || s.Policies == nil) {
		return errors.New("cloneset: Steps needs its client and both informers")
	}
	return nil
}

// Controller reconciles CloneSets.
type Controller struct {
	kube     kubernetes.Interface
	client   versioned.Interface
	clock    clock.PassiveClock
	executor executor.Executor
	caches

	configs *configwatch.Watches
	// states is nil without Config.Steps.
	states *rolloutstate.States

	clearManagedFields bool

	loop     *loop.Loop
	queue    loop.Queue // set before the first sync
	events   events.Recorder
	metrics  podwriter.Metrics
	statuses pace.Statuses
	memories owner.Memories[memory]
}

// New asks the informers for what it needs and starts nothing. Call it before starting them.
func New(config Config) (*Controller, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	if config.Clock == nil {
		config.Clock = clock.RealClock{}
	}
	caches, sources, err := newCaches(config)
	if err != nil {
		return nil, err
	}
	states, err := newStates(config)
	if err != nil {
		return nil, err
	}
	if states != nil {
		sources = append(sources, states.Sources...)
	}
	podMetrics, err := registerMetrics(config.Registerer, caches.sets)
	if err != nil {
		return nil, err
	}

	c := &Controller{
		kube:               config.KubeClient,
		client:             config.Client,
		clock:              config.Clock,
		executor:           executor.For(config.Clock),
		caches:             caches,
		configs:            configwatch.New(config.KubeClient, config.Clock, config.KeyNamespace),
		states:             states,
		clearManagedFields: config.ClearManagedFields,
		metrics:            podMetrics,
		statuses:           pace.NewStatuses(),
	}
	c.loop, err = loop.New(loop.Config{
		Name:       Name,
		Executor:   c.executor,
		Workers:    config.Workers,
		Registerer: config.Registerer,
		Sync:       c.sync,
		Sources:    sources,
		Background: func(ctx context.Context, queue loop.Queue) {
			c.queue = queue
			c.configs.Start(ctx, queue.Add)
			c.states.Connect(queue)
			queue.Add(sweepKey)
		},
	})
	return c, err
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers have stopped.
func (c *Controller) Run(ctx context.Context) error {
	defer c.configs.Stop()
	source := events.Source{Component: "cloneset-controller", Client: c.kube.CoreV1(), Executor: c.executor}
	return c.events.During(ctx, source, c.states.Alongside(c.loop.Run))
}

// sync works on one key of the queue, and returns when to come back to it.
func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	switch {
	case key == sweepKey:
		return 0, c.sweep(ctx)
	case strings.HasPrefix(key.Name, orphanPrefix):
		return c.syncOrphan(ctx, key)
	default:
		return c.syncSet(ctx, key)
	}
}
