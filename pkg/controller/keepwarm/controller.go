// Package keepwarm keeps the images of the workloads that have berth.dev/keep-warm on the nodes where their pods could
// run. It gives each an ImageListPullJob that never ends, and never writes to a workload.
package keepwarm

import (
	"cmp"
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/events"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
)

// Name identifies the controller in logs and metrics.
const Name = "keepwarm"

// Config is what the controller needs from its host. Berth's three image controllers must run too.
type Config struct {
	KubeClient kubernetes.Interface
	Client     versioned.Interface

	Lists        berthinformers.ImageListPullJobInformer
	Deployments  appsinformers.DeploymentInformer
	StatefulSets appsinformers.StatefulSetInformer
	DaemonSets   appsinformers.DaemonSetInformer
	// CloneSets is nil if the cluster has none.
	CloneSets berthinformers.CloneSetInformer

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Workers is how many workloads are synced at once; 0 means 8.
	Workers int
	// Clock is the real one if nil.
	Clock clock.PassiveClock
}

// Controller reconciles the ImageListPullJobs of workloads.
type Controller struct {
	config   Config
	executor executor.Executor
	lists    berthlisters.ImageListPullJobLister
	kinds    map[apiobject.Kind]kind

	loop   *loop.Loop
	events events.Recorder
}

// New asks the informers for what it needs and starts nothing. Call it before starting them.
func New(config Config) (*Controller, error) {
	hasClients := config.KubeClient != nil && config.Client != nil
	hasWorkloads := config.Deployments != nil && config.StatefulSets != nil && config.DaemonSets != nil
	if !hasClients || !hasWorkloads || config.Lists == nil {
		return nil, errors.New("keepwarm: Config needs both clients and all informers but CloneSets")
	}
	config.Clock = cmp.Or[clock.PassiveClock](config.Clock, clock.RealClock{})
	c := &Controller{
		config:   config,
		executor: executor.For(config.Clock),
		lists:    config.Lists.Lister(),
		kinds:    map[apiobject.Kind]kind{},
	}

	lists := berthinformers.ToTypedImageListPullJobInformer(config.Lists).TypedInformer()
	sources := []loop.Source{loop.WatchEach(lists, queueWorkloadOf)}
	for _, k := range kindsOf(config) {
		c.kinds[k.name] = k
		sources = append(sources, k.source)
	}
	var err error
	c.loop, err = loop.New(loop.Config{
		Name:       Name,
		Workers:    config.Workers,
		Executor:   c.executor,
		Registerer: config.Registerer,
		Sources:    sources,
		Sync:       c.sync,
	})
	return c, err
}

func queueWorkloadOf(queue loop.Queue, list *v1alpha1.ImageListPullJob) {
	if r, found := recordOf(list); found {
		queue.Add(keyOf(r.Kind, list.Namespace, r.Name))
	}
}

// Name returns Name.
func (c *Controller) Name() string { return Name }

// Run reconciles until ctx ends, and returns when its workers have stopped.
func (c *Controller) Run(ctx context.Context) error {
	source := events.Source{
		Component: "keepwarm-controller",
		Client:    c.config.KubeClient.CoreV1(),
		Executor:  c.executor,
	}
	return c.events.During(ctx, source, c.loop.Run)
}
