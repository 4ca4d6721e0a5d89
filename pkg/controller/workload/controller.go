// Package workload updates the pods of Deployments, StatefulSets and DaemonSets in place, if their templates have the
// label berth.dev/in-place. It observes a workload through informers, has the planner decide, and carries out the plan.
// Start with workloadSync.run.
package workload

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
const Name = "workload"

// Config is what the controller needs from its host.
type Config struct {
	KubeClient kubernetes.Interface
	Client     rolloutsversioned.Interface
	States     rolloutsinformers.RolloutStateInformer
	// Policies and Prometheus are as in cloneset.Steps. Without Policies, a workload that names one is not updated.
	Policies   rolloutsinformers.RolloutPolicyInformer
	Prometheus *api.Config

	// These three must hold all objects. Of one that has neither opted in nor the annotation berth.dev/held, the
	// controller reads only the name, namespace, UID and versions.
	Deployments  appsinformers.DeploymentInformer
	StatefulSets appsinformers.StatefulSetInformer
	DaemonSets   appsinformers.DaemonSetInformer

	// These three must hold at least the objects with the label berth.dev/in-place, whatever its value.
	Pods        coreinformers.PodInformer
	ReplicaSets appsinformers.ReplicaSetInformer
	Revisions   appsinformers.ControllerRevisionInformer

	// Images is nil if nobody serves ImagePullJobs. Rollouts then do not pull first, or use a daemon to restart
	// containers.
	Images *Images

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many workloads are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
	// ClearManagedFields and KeyNamespace are as for a CloneSet.
	ClearManagedFields bool
	KeyNamespace       string
}

// Images let a rollout wait until a pod's node has the new image.
type Images struct {
	Client     versioned.Interface
	Nodes      coreinformers.NodeInformer
	NodeImages berthinformers.NodeImageInformer
	Jobs       berthinformers.ImagePullJobInformer
	// Foreign says that the jobs may be served by someone other than Berth.
	Foreign bool
}

func (config *Config) validate() error {
	hasClients := config.KubeClient != nil && config.Client != nil
	hasWorkloads := config.Deployments != nil && config.StatefulSets != nil && config.DaemonSets != nil
	hasOwned := config.Pods != nil && config.ReplicaSets != nil && config.Revisions != nil
	if !hasClients || !hasWorkloads || !hasOwned || config.States == nil {
		return errors.New("workload: Config needs both clients and all seven informers")
	}
	if config.Images == nil {
		return nil
	}
	hasInformers := config.Images.Nodes != nil && config.Images.NodeImages != nil && config.Images.Jobs != nil
	if !hasInformers || config.Images.Client == nil {
		return errors.New("workload: Images needs its client and all three informers")
	}
	return nil
}

// Controller reconciles the workloads that have opted in.
type Controller struct {
	kube     kubernetes.Interface
	images   *Images
	clock    clock.PassiveClock
	executor executor.Executor
	*caches
	configs *configwatch.Watches
	states  *rolloutstate.States

	clearManagedFields bool

	loop     *loop.Loop
	queue    loop.Queue // set before the first sync
	events   events.Recorder
	metrics  podwriter.Metrics
	statuses pace.Statuses
	memories map[apiobject.Kind]*owner.Memories[memory]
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
	states, err := rolloutstate.New(rolloutstate.Config{
		Name:       Name,
		Kinds:      kinds,
		Client:     config.Client,
		States:     config.States,
		Policies:   config.Policies,
		Prometheus: config.Prometheus,
		Clock:      config.Clock,
		Registerer: config.Registerer,
	})
	if err != nil {
		return nil, err
	}
	podMetrics, err := registerMetrics(config.Registerer, config.States.Lister(), caches.deployments)
	if err != nil {
		return nil, err
	}
	c := &Controller{
		kube:               config.KubeClient,
		states:             states,
		images:             config.Images,
		clock:              config.Clock,
		executor:           executor.For(config.Clock),
		caches:             caches,
		configs:            configwatch.New(config.KubeClient, config.Clock, config.KeyNamespace),
		clearManagedFields: config.ClearManagedFields,
		metrics:            podMetrics,
		statuses:           pace.NewStatuses(),
		memories:           map[apiobject.Kind]*owner.Memories[memory]{},
	}
	for _, kind := range kinds {
		c.memories[kind] = &owner.Memories[memory]{}
	}
	c.loop, err = loop.New(loop.Config{
		Name:       Name,
		Executor:   c.executor,
		Workers:    config.Workers,
		Registerer: config.Registerer,
		Sync:       c.sync,
		Sources:    append(sources, states.Sources...),
		Background: func(ctx context.Context, queue loop.Queue) {
			c.queue = queue
			c.configs.Start(ctx, queue.Add)
			c.states.Connect(queue)
		},
	})
	return c, err
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers have stopped.
func (c *Controller) Run(ctx context.Context) error {
	defer c.configs.Stop()
	source := events.Source{Component: "workload-controller", Client: c.kube.CoreV1(), Executor: c.executor}
	return c.events.During(ctx, source, c.states.Alongside(c.loop.Run))
}

// sync works on one key of the queue, such as Deployment/web, and returns when to come back to it.
func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	kind, name, _ := strings.Cut(key.Name, "/")
	key.Name = name
	if kind == orphanKind {
		return c.syncOrphan(ctx, key)
	}
	return c.syncWorkload(ctx, apiobject.Kind(kind), key)
}
