// Package host is the example's controller manager. It has its own informer factories,
// registry, leader election and one controller, and adds Berth's.
package host

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
	rolloutsversioned "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	rolloutsinformers "github.com/berth-project/berth/pkg/client/rollouts/informers/externalversions"
	"github.com/berth-project/berth/pkg/controller"
)

// Run manages the cluster while this instance leads, until ctx ends.
func Run(ctx context.Context, config *rest.Config, registry *prometheus.Registry) error {
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	kubeInformers := informers.NewSharedInformerFactory(kube, 0)
	own := podCounter{
		pods:  kubeInformers.Core().V1().Pods().Lister(),
		gauge: prometheus.NewGauge(prometheus.GaugeOpts{Name: "host_pods", Help: "All pods."}),
	}
	if err := registry.Register(own.gauge); err != nil {
		return err
	}

	// From here on is all that Berth adds.
	berth, err := versioned.NewForConfig(config)
	if err != nil {
		return err
	}
	rollouts, err := rolloutsversioned.NewForConfig(config)
	if err != nil {
		return err
	}
	berthInformers := externalversions.NewSharedInformerFactory(berth, 0)
	rolloutInformers := rolloutsinformers.NewSharedInformerFactory(rollouts, 0)
	controllers, err := controller.New(controller.Config{
		KubeClient:    kube,
		KubeInformers: kubeInformers,
		Client:        berth,
		Informers:     berthInformers,
		Registerer:    registry,
		// Leave this out to do without Deployments, StatefulSets and DaemonSets.
		Workloads: &controller.WorkloadConfig{Client: rollouts, Informers: rolloutInformers},
		Policies:  &controller.PolicyConfig{Client: rollouts, Informers: rolloutInformers},
	})
	if err != nil {
		return err
	}
	defer kubeInformers.Shutdown()
	defer berthInformers.Shutdown()
	defer rolloutInformers.Shutdown()
	return whileLeading(ctx, kube, func(ctx context.Context) error {
		return controller.AfterOpenKruise(ctx, kube, func(ctx context.Context) error {
			kubeInformers.StartWithContext(ctx)
			berthInformers.StartWithContext(ctx)
			rolloutInformers.StartWithContext(ctx)
			return controller.Run(ctx, append(controllers, own))
		})
	})
}

// podCounter is the host's own controller. It shares the pod informer with Berth's.
type podCounter struct {
	pods  corelisters.PodLister
	gauge prometheus.Gauge
}

func (podCounter) Name() string { return "pod-counter" }

func (c podCounter) Run(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(context.Context) {
		if pods, err := c.pods.List(labels.Everything()); err == nil {
			c.gauge.Set(float64(len(pods)))
		}
	}, time.Second)
	return nil
}

func whileLeading(ctx context.Context, kube kubernetes.Interface, work func(context.Context) error) error {
	lock, err := resourcelock.New(resourcelock.LeasesResourceLock, "default", "example-host",
		kube.CoreV1(), kube.CoordinationV1(), resourcelock.ResourceLockConfig{Identity: string(uuid.NewUUID())})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	elected := make(chan context.Context, 1)
	ended := make(chan struct{})
	defer func() {
		cancel()
		<-ended
	}()
	go func() {
		defer close(ended)
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock:          lock,
			LeaseDuration: 15 * time.Second,
			RenewDeadline: 10 * time.Second,
			RetryPeriod:   2 * time.Second,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(term context.Context) { elected <- term },
				OnStoppedLeading: func() {},
			},
		})
	}()
	select {
	case term := <-elected:
		return work(term)
	case <-ended:
		return nil
	}
}
