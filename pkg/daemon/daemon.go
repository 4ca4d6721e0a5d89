// Package daemon is the node agent. It watches its node's NodeImage, pulls what that asks
// for through the container runtime, and reports in its status. It also restarts containers
// for the in-place updates that change no image.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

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

// DefaultConcurrentPulls is how many images a node pulls at once unless told otherwise.
const DefaultConcurrentPulls = 4

// Config describes a daemon.
type Config struct {
	KubeClient corev1client.CoreV1Interface
	Client     versioned.Interface
	NodeName   string

	// Namespace is the only one whose Secrets are read; empty means v1alpha1.DefaultDaemonNamespace.
	Namespace string
	// RuntimeEndpoint is a socket's path or unix:// URL; empty looks in the usual places.
	RuntimeEndpoint string
	// ConcurrentPulls is DefaultConcurrentPulls if 0.
	ConcurrentPulls int
	// RestartContainers needs permission to list and watch pods.
	RestartContainers bool

	// DockerConfig is the path of a config.json with the node's own credentials. It need not exist.
	DockerConfig string
	// CredentialProviderConfig and CredentialProviderDir are as the kubelet's flags of those names.
	CredentialProviderConfig, CredentialProviderDir string

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
}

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
	if config.KubeClient == nil || config.Client == nil || config.NodeName == "" || config.ConcurrentPulls < 0 {
		return nil, errors.New("daemon: Config needs both clients, a node name, and ConcurrentPulls of 0 or more")
	}
	config.Namespace = cmp.Or(config.Namespace, v1alpha1.DefaultDaemonNamespace)
	sockets := cri.WellKnownSockets()
	if config.RuntimeEndpoint != "" {
		if sockets = []string{strings.TrimPrefix(config.RuntimeEndpoint, "unix://")}; strings.Contains(sockets[0], "://") {
			return nil, fmt.Errorf("the runtime endpoint %q is neither a path nor a unix:// URL", config.RuntimeEndpoint)
		}
	}
	d := &Daemon{
		config: config, runtime: cri.New(sockets), health: newRuntimeHealth(),
		workers: workers{limit: cmp.Or(config.ConcurrentPulls, DefaultConcurrentPulls)},
		tasks:   map[imageref.Key]*task{}, reporter: reporter{limiter: rate.NewLimiter(writesPerSecond, writeBurst)},
		informer: berthinformers.NewTypedFilteredNodeImageInformer(config.Client, 0, nil, func(options *metav1.ListOptions) {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.name", config.NodeName).String()
		}),
	}
	var err error
	if config.CredentialProviderConfig != "" {
		if d.plugins, err = credentials.LoadPlugins(config.CredentialProviderConfig, config.CredentialProviderDir); err != nil {
			return nil, fmt.Errorf("reading the credential providers: %w", err)
		}
	}
	if d.metrics, err = newPullMetrics(config.Registerer); err != nil {
		return nil, err
	}
	if config.RestartContainers {
		if d.restarter, err = newRestarter(d); err != nil {
			return nil, err
		}
	}
	d.loop, err = loop.New(loop.Config{
		Name: "daemon", Workers: 1, Registerer: config.Registerer, Sync: d.sync, Sources: []loop.Source{loop.WatchSelf(d.informer)},
		Background: func(ctx context.Context, queue loop.Queue) {
			d.wake = func() { queue.Add(cache.ObjectName{Name: config.NodeName}) }
			d.running.Go(func() { d.watchRuntime(ctx) })
			d.running.Go(func() { d.watchImages(ctx) })
		},
	})
	return d, err
}

// Run works until ctx ends, and returns when its pulls have been cancelled.
func (d *Daemon) Run(ctx context.Context) error {
	defer d.runtime.Close()
	return d.events.During(ctx, events.Source{Component: "kruise-daemon-imagepuller", Client: d.config.KubeClient, Executor: executor.Goroutines{}}, func(ctx context.Context) error {
		defer d.running.Wait()
		loops, ctx := errgroup.WithContext(ctx)
		d.running.Go(func() { d.informer.RunWithContext(ctx) })
		loops.Go(func() error { return d.loop.Run(ctx) })
		if d.restarter != nil {
			d.running.Go(func() { d.restarter.pods.RunWithContext(ctx) })
			loops.Go(func() error { return d.restarter.loop.Run(ctx) })
		}
		return loops.Wait()
	})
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
