package controller

import (
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/api"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
	rolloutsversioned "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	rolloutsinformers "github.com/berth-project/berth/pkg/client/rollouts/informers/externalversions"
	"github.com/berth-project/berth/pkg/controller/imagepulljob"
	"github.com/berth-project/berth/pkg/controller/workload"
)

// Config is what the controllers need from their host.
type Config struct {
	KubeClient kubernetes.Interface
	// Client and Informers may be nil if only the workload controller is selected, without ForeignPulls.
	Client        versioned.Interface
	KubeInformers informers.SharedInformerFactory
	Informers     externalversions.SharedInformerFactory

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
	// Controllers selects by name, as Select describes; empty means "*".
	Controllers []string
	// Workers is how many objects each controller syncs at once; 0 means 8.
	Workers int

	// DaemonNamespace holds the copies of pull secrets; empty means v1alpha1.DefaultDaemonNamespace.
	DaemonNamespace string
	// NodeImageCreationDelay is how long a node must be Ready before it gets a NodeImage.
	NodeImageCreationDelay time.Duration
	// StartupTimeout is passed on to the NodeImage controller, and RegistryLimits to the ImagePullJob controller.
	StartupTimeout time.Duration
	RegistryLimits imagepulljob.RegistryLimits
	// ClearManagedFields and KeyNamespace are passed on to the CloneSet and workload controllers; see cloneset.Config.
	ClearManagedFields bool
	KeyNamespace       string

	// Workloads adds the workload controller to "*". If it is nil, nothing watches Deployments, StatefulSets or
	// DaemonSets.
	Workloads *WorkloadConfig
	// Policies lets workloads of any kind take canary steps. If it is nil, one that names a policy is not updated.
	Policies *PolicyConfig
	// KeepWarm adds the controller that serves berth.dev/keep-warm. It needs all three image controllers.
	KeepWarm bool
}

// PolicyConfig is what canary steps need from the host.
type PolicyConfig struct {
	// Client and Informers are for RolloutPolicies and RolloutStates. Give WorkloadConfig the same.
	Client    rolloutsversioned.Interface
	Informers rolloutsinformers.SharedInformerFactory
	// Prometheus answers the policies' checks. If it is nil, a policy that has checks holds its rollouts.
	Prometheus *api.Config
}

// WorkloadConfig is what only the workload controller needs from its host.
type WorkloadConfig struct {
	// Client and Informers are for RolloutStates.
	Client    rolloutsversioned.Interface
	Informers rolloutsinformers.SharedInformerFactory
	// KubeInformers, if set, replaces Config.KubeInformers for all kinds but nodes, so that it can be filtered as
	// workload.Config allows.
	KubeInformers informers.SharedInformerFactory
	// ForeignPulls says that someone else, such as OpenKruise, serves ImagePullJobs. Without it, rollouts pull
	// first only if the ImagePullJob controller is selected too.
	ForeignPulls bool
}

func (config *Config) selected() ([]string, error) {
	if config.Workloads == nil {
		return Select(config.Controllers)
	}
	return SelectWithWorkloads(config.Controllers)
}

// validate checks that the config has what the named controllers need.
func (config *Config) validate(names []string) error {
	usesOpenKruiseKinds := true
	if slices.Contains(names, workload.Name) {
		if err := config.Workloads.validate(); err != nil {
			return err
		}
		usesOpenKruiseKinds = len(names) > 1 || config.Workloads.ForeignPulls
	}
	if config.KubeClient == nil || config.KubeInformers == nil {
		return errors.New("controller: Config needs KubeClient and KubeInformers")
	}
	if usesOpenKruiseKinds && (config.Client == nil || config.Informers == nil) {
		return errors.New("controller: Config needs Client and Informers")
	}
	if config.KeepWarm && !CanKeepWarm(names) {
		return errors.New("controller: Config.KeepWarm needs the imagepulljob and imagelistpulljob controllers")
	}
	if p := config.Policies; p != nil && (p.Client == nil || p.Informers == nil) {
		return errors.New("controller: Config.Policies needs Client and Informers")
	}
	return nil
}

func (config *WorkloadConfig) validate() error {
	if config == nil {
		return errors.New("controller: the workload controller is selected, but Config.Workloads is not set")
	}
	if config.Client == nil || config.Informers == nil {
		return errors.New("controller: Config.Workloads needs Client and Informers")
	}
	return nil
}
