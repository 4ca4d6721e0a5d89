// Command daemon is Berth's node agent.
package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/process/metrics"
	"github.com/berth-project/berth/internal/process/preflight"
	"github.com/berth-project/berth/internal/process/server"
	"github.com/berth-project/berth/internal/process/version"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/daemon"
)

func main() {
	var config daemon.Config
	command := server.NewCommand("berth-daemon", ":10221", ":10222")
	flags := command.Flags
	flags.StringVar(&config.NodeName, "node-name", os.Getenv("NODE_NAME"), "Name of this node. Default: $NODE_NAME.")
	flags.StringVar(&config.RuntimeEndpoint, "runtime-endpoint", "",
		"The CRI socket, as a path or a unix:// URL. Default: the first of the usual ones that answers.")
	flags.StringVar(&config.Namespace, "daemon-namespace", v1alpha1.DefaultDaemonNamespace,
		"Namespace that holds the copies of pull secrets.")
	flags.IntVar(&config.ConcurrentPulls, "max-concurrent-pulls", daemon.DefaultConcurrentPulls,
		"Images to pull at once.")
	flags.StringVar(&config.ImageDisk, "image-disk", "/",
		"A path on the file system that holds the images. A container's root is one.")
	flags.IntVar(&config.DiskFullPercent, "disk-full-percent", daemon.DefaultDiskFullPercent,
		"The use of that file system from which an image that the kubelet has removed is not pulled again.")
	flags.BoolVar(&config.RestartContainers, "restart-containers", true,
		"Restart containers for in-place updates that change no image, and report when the kubelet has stopped one. "+
			"Needs permission to watch pods.")
	flags.StringVar(&config.DockerConfig, "docker-config", defaultDockerConfig(),
		"A Docker config.json with the node's own credentials, used if it exists.")
	flags.StringVar(&config.CredentialProviderConfig, "image-credential-provider-config", "",
		"A kubelet CredentialProviderConfig, or a folder of them.")
	flags.StringVar(&config.CredentialProviderDir, "image-credential-provider-bin-dir", "",
		"Folder of the credential provider plugins.")
	command.Main(func(ctx context.Context) error { return run(ctx, command, config) })
}

func defaultDockerConfig() string {
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".docker", "config.json")
	}
	return ""
}

func run(ctx context.Context, command *server.Command, config daemon.Config) error {
	if err := validate(config); err != nil {
		return err
	}
	restConfig, _, err := command.RESTConfig()
	if err != nil {
		return err
	}
	needs := preflight.ForDaemon(config.NodeName, config.RestartContainers)
	if err := preflight.Check(ctx, restConfig, needs); err != nil {
		return err
	}

	registry := server.NewRegistry()
	config.Registerer = registry
	if err := metrics.InstrumentREST(restConfig, registry); err != nil {
		return err
	}
	config.KubeClient, err = corev1client.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	config.Client, err = versioned.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	d, err := daemon.New(config)
	if err != nil {
		return err
	}
	alwaysHealthy := func(*http.Request) error { return nil }
	ready := func(*http.Request) error { return d.Ready() }
	stop, err := command.Endpoints.Serve(ctx, registry, alwaysHealthy, ready)
	if err != nil {
		return err
	}
	defer stop()
	klog.FromContext(ctx).Info("Starting", "version", version.String(), "node", config.NodeName)
	return d.Run(ctx)
}

func validate(config daemon.Config) error {
	switch {
	case config.NodeName == "":
		return errors.New("pass --node-name or set $NODE_NAME")
	case config.ConcurrentPulls < 1:
		return errors.New("--max-concurrent-pulls must be at least 1")
	case config.DiskFullPercent < 1 || config.DiskFullPercent > 100:
		return errors.New("--disk-full-percent must be from 1 to 100")
	case (config.CredentialProviderConfig == "") != (config.CredentialProviderDir == ""):
		return errors.New("--image-credential-provider-config and --image-credential-provider-bin-dir go together")
	default:
		return nil
	}
}
