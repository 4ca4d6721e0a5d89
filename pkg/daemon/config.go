package daemon

import (
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/daemon/internal/credentials"
	"github.com/berth-project/berth/pkg/daemon/internal/cri"
)

// DefaultConcurrentPulls is how many images a node pulls at once unless told otherwise.
const DefaultConcurrentPulls = 4

// DefaultDiskFullPercent is below the 80 at which the kubelet's collector stops, so that an image which it has removed
// does not bring it back.
const DefaultDiskFullPercent = 75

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
	// ImageDisk is a path on the file system that holds the images; empty means "/", which in a container is there.
	ImageDisk string
	// DiskFullPercent is the use of that from which a removed image is not pulled again; 0 means the default.
	DiskFullPercent int
	// RestartContainers needs permission to list and watch pods.
	RestartContainers bool

	// DockerConfig is the path of a config.json with the node's own credentials. It need not exist.
	DockerConfig string
	// CredentialProviderConfig and CredentialProviderDir are as the kubelet's flags of those names.
	CredentialProviderConfig, CredentialProviderDir string

	// Registerer takes the metrics; nil means none.
	Registerer prometheus.Registerer
}

func (c Config) validate() error {
	hasClients := c.KubeClient != nil && c.Client != nil
	if !hasClients || c.NodeName == "" || c.ConcurrentPulls < 0 {
		return errors.New("daemon: Config needs both clients, a node name, and ConcurrentPulls of 0 or more")
	}
	return nil
}

// runtimeSockets returns the paths at which to look for the container runtime.
func (c Config) runtimeSockets() ([]string, error) {
	if c.RuntimeEndpoint == "" {
		return cri.WellKnownSockets(), nil
	}
	path := strings.TrimPrefix(c.RuntimeEndpoint, "unix://")
	if strings.Contains(path, "://") {
		return nil, fmt.Errorf("the runtime endpoint %q is neither a path nor a unix:// URL", c.RuntimeEndpoint)
	}
	return []string{path}, nil
}

func (c Config) loadCredentialProviders() ([]*credentials.Plugin, error) {
	if c.CredentialProviderConfig == "" {
		return nil, nil
	}
	plugins, err := credentials.LoadPlugins(c.CredentialProviderConfig, c.CredentialProviderDir)
	if err != nil {
		return nil, fmt.Errorf("reading the credential providers: %w", err)
	}
	return plugins, nil
}
