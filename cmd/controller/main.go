// Command controller runs Berth's controllers.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/api"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/internal/process/preflight"
	"github.com/berth-project/berth/internal/process/server"
	"github.com/berth-project/berth/internal/process/version"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	rolloutsversioned "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	"github.com/berth-project/berth/pkg/controller"
	"github.com/berth-project/berth/pkg/controller/nodeimage"
	"github.com/berth-project/berth/pkg/controller/workload"
)

type process struct {
	*server.Command
	election *server.Election
	// config has the flags and the clients. Each group adds its own caches.
	config          controller.Config
	rollouts        rolloutsversioned.Interface
	prometheusFlags prometheusFlags
	// prometheus is nil if the flags name none.
	prometheus       *api.Config
	qps              float32
	burst            int
	releaseWorkloads bool

	// ready is false only while a leader fills its caches.
	ready   atomic.Bool
	leading prometheus.Gauge
	// shown has the metrics of the latest group.
	shown metrics.Replaceable
}

func main() {
	p := &process{Command: server.NewCommand("berth-controller", ":8080", ":8081")}
	p.election = server.NewElection(p.Flags, "berth-controller")
	p.Flags.StringSliceVar(&p.config.Controllers, "controllers", []string{"*"},
		"Controllers to run: * for all, NAME to add one, -NAME to leave one out. Names: "+
			strings.Join(append(controller.Names(), workload.Name), ", ")+
			". Unless it is named, workload runs only if its CRD and permissions exist.")
	p.Flags.IntVar(&p.config.Workers, "workers", 8, "Objects that each controller syncs at once.")
	p.Flags.Float32Var(&p.qps, "kube-api-qps", 0,
		"Requests a second to the API server; 0 leaves the limit to its priority and fairness.")
	p.Flags.IntVar(&p.burst, "kube-api-burst", 100, "Requests at once above --kube-api-qps, if that is set.")
	p.Flags.StringVar(&p.config.DaemonNamespace, "daemon-namespace", v1alpha1.DefaultDaemonNamespace,
		"Namespace that holds the copies of pull secrets.")
	p.Flags.DurationVar(&p.config.NodeImageCreationDelay, "nodeimage-creation-delay", 0,
		"How long a node must be Ready before it gets a NodeImage.")
	p.Flags.DurationVar(&p.config.StartupTimeout, "startup-taint-timeout", nodeimage.DefaultStartupTimeout,
		"How long after its creation a node keeps the taint "+v1alpha1.StartupTaint+" at most.")
	p.Flags.StringToIntVar((*map[string]int)(&p.config.RegistryLimits), "registry-pull-limits", nil,
		"The most pulls at once in the whole cluster, by registry, as in docker.io=10,*=50. Default: no limit.")
	p.Flags.BoolVar(&p.config.ClearManagedFields, "clear-managed-fields", false,
		"Clear routine managedFields of pods updated in place. Saves API server time, but loses who wrote them.")
	p.Flags.BoolVar(&p.releaseWorkloads, "release-workloads", false,
		"Unpause the Deployments that Berth holds, put drained pods back in service, and exit. "+
			"For uninstalling, once the controller has stopped.")
	p.prometheusFlags.addTo(p.Flags)
	p.Main(p.run)
}

func (p *process) run(ctx context.Context) error {
	names, err := controller.SelectWithWorkloads(p.config.Controllers)
	if err != nil {
		return fmt.Errorf("--controllers: %w", err)
	}
	if err := p.validateFlags(); err != nil {
		return err
	}
	p.prometheus, err = p.prometheusFlags.config()
	if err != nil {
		return err
	}
	restConfig, namespace, err := p.RESTConfig()
	if err != nil {
		return err
	}
	if p.releaseWorkloads {
		return p.release(ctx, restConfig)
	}

	p.election.Namespace = cmp.Or(p.election.Namespace, namespace)
	p.config.KeyNamespace = p.election.Namespace
	chosen, err := p.choose(ctx, restConfig, names)
	if err != nil {
		return err
	}
	chosen.policies, err = servesPolicies(ctx, restConfig, chosen.names)
	if err != nil {
		return err
	}
	chosen.keepWarm, err = keepsWarm(ctx, restConfig, chosen.names)
	if err != nil {
		return err
	}
	return p.serve(ctx, restConfig, chosen)
}

func (p *process) validateFlags() error {
	if p.config.Workers < 1 || p.burst < 1 {
		return errors.New("--workers and --kube-api-burst must be at least 1")
	}
	if p.config.StartupTimeout <= 0 {
		return errors.New("--startup-taint-timeout must be more than 0")
	}
	if err := p.config.RegistryLimits.Validate(); err != nil {
		return fmt.Errorf("--registry-pull-limits: %w", err)
	}
	return nil
}

// serve opens the endpoints, and runs the controllers while the process leads.
func (p *process) serve(ctx context.Context, restConfig *rest.Config, chosen choice) error {
	registry := server.NewRegistry()
	if err := controller.InstrumentClients(restConfig, registry); err != nil {
		return err
	}
	if err := p.connect(restConfig); err != nil {
		return err
	}
	// This group never runs. It gives a standby the same series as a leader, at zero.
	idle, err := p.newGroup(chosen)
	if err != nil {
		return err
	}
	p.shown.Replace(idle.registry)
	registry.MustRegister(&p.shown)
	p.ready.Store(true)
	r := &metrics.Registration{Registerer: registry}
	p.leading = r.Gauge("leader", "1 while this process runs the controllers.").WithLabelValues()
	stop, err := p.Endpoints.Serve(ctx, registry, p.election.Healthy, p.checkReady)
	if err != nil {
		return err
	}
	defer stop()
	server.PaceCollector()
	go server.ReturnMemoryWhenQuiet(ctx)

	klog.FromContext(ctx).Info("Starting", "version", version.String(), "controllers", chosen.names)
	return p.election.Lead(ctx, restConfig, func(ctx context.Context) error { return p.lead(ctx, chosen) })
}

func (p *process) connect(restConfig *rest.Config) (err error) {
	restConfig = server.Limited(restConfig, p.qps, p.burst)
	restConfig.Wrap(p.election.Fence)
	p.config.KubeClient, err = kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	p.config.Client, err = versioned.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	p.rollouts, err = rolloutsversioned.NewForConfig(restConfig)
	return err
}

// lead keeps the controllers of OpenKruise's kinds from running while its manager does.
func (p *process) lead(ctx context.Context, chosen choice) error {
	all := func(ctx context.Context) error { return p.work(ctx, chosen) }
	beside := func(ctx context.Context) error { return p.work(ctx, chosen.besideOpenKruise()) }
	switch {
	case !slices.Contains(chosen.names, workload.Name):
		return controller.AfterOpenKruise(ctx, p.config.KubeClient, all)
	case len(chosen.names) == 1:
		return all(ctx)
	default:
		// The workload controller starts anew at each turn. So it can share nodes, NodeImages and jobs with the
		// others, whose caches must not be older than OpenKruise's last write.
		return preflight.TakeTurnsWithOpenKruise(ctx, p.config.KubeClient.CoordinationV1(), beside, all)
	}
}

// work runs the controllers, on caches that it fills afresh, until ctx ends.
func (p *process) work(ctx context.Context, chosen choice) error {
	g, err := p.newGroup(chosen)
	if err != nil {
		return err
	}
	p.shown.Replace(g.registry)
	p.leading.Set(1)
	defer p.leading.Set(0)
	p.ready.Store(false)
	return g.run(ctx, func() { p.ready.Store(true) })
}

func (p *process) checkReady(*http.Request) error {
	if !p.ready.Load() {
		return errors.New("the caches are not filled yet")
	}
	return nil
}
