package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/sandbox"
)

// The cluster and controller that most tests share, each test in a namespace of its own.
var (
	shared           *cluster.Cluster
	sharedController *cluster.Server
	// prometheusAddress is the shared controller's. Only the test that needs it has a server listen there.
	prometheusAddress string
	// sharedDaemon serves the real node. The shared simulated nodes have none.
	sharedDaemon *cluster.Server
)

const simulatedNodes = 3

func TestMain(m *testing.M) {
	sandbox.Main(func(ctx context.Context, s *sandbox.Sandbox) int { return sandbox.ExitCode(ctx, runAll(ctx, s, m)) })
}

func runAll(ctx context.Context, s *sandbox.Sandbox, m *testing.M) (err error) {
	if s.NoRealNode != "" && os.Getenv("BERTH_REQUIRE_NODE") != "" {
		return fmt.Errorf("$BERTH_REQUIRE_NODE is set, but %s", s.NoRealNode)
	}
	shared, err = cluster.Start(ctx, s, cluster.Options{RealNode: s.NoRealNode == "", SimulatedNodes: simulatedNodes})
	if err != nil {
		return err
	}
	version, err := shared.Kube.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	fmt.Println("==> Testing on Kubernetes", version)
	if err := shared.PushExampleImages(ctx); err != nil {
		return err
	}
	// The controller dies if it changes a cached object.
	shared.Env = []string{"KUBE_CACHE_MUTATION_DETECTOR=true"}
	prometheusAddress = cluster.FreeAddress()
	if err := startSharedController(ctx); err != nil {
		return err
	}
	if s.NoRealNode == "" {
		if err := startSharedDaemon(ctx); err != nil {
			return err
		}
	}
	code := m.Run()
	if code != 0 {
		return fmt.Errorf("tests failed; the controller's log ends:\n%s", sharedController.Tail())
	}
	if panics := regexp.MustCompile(`(?m)^.*panic.*$`).FindString(sharedController.Log()); panics != "" {
		return fmt.Errorf("the controller panicked: %s", panics)
	}
	if s.NoRealNode != "" {
		fmt.Println("The tests that need a real node were SKIPPED:", s.NoRealNode)
	}
	return nil
}

func startSharedController(ctx context.Context, flags ...string) (err error) {
	sharedController, err = shared.StartController(ctx, append(flags, "--prometheus-url=http://"+prometheusAddress)...)
	return err
}

// startSharedDaemon gives the daemon a credential provider for the repository "by-plugin".
func startSharedDaemon(ctx context.Context) (err error) {
	const version = "credentialprovider.kubelet.k8s.io/v1"
	config := fmt.Sprintf(`{"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers":
		[{"name": "provider", "apiVersion": %q, "matchImages": [%q], "defaultCacheDuration": "1m"}]}`,
		version, shared.Registry.Image("by-plugin"))
	response := fmt.Sprintf(`{"apiVersion": %q, "kind": "CredentialProviderResponse", "cacheKeyType": "Image", `+
		`"auth": {%q: {"username": "user", "password": "from-plugin"}}}`, version, shared.Registry.Host)
	script := "#!/bin/sh\necho '" + response + "'"
	if err := os.WriteFile(shared.Dir+"/providers.json", []byte(config), 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(shared.Dir+"/provider", []byte(script), 0o700); err != nil {
		return err
	}
	sharedDaemon, err = shared.StartDaemon(ctx, "--max-concurrent-pulls=16", "--disk-full-percent=100",
		"--image-credential-provider-config=providers.json", "--image-credential-provider-bin-dir="+shared.Dir)
	if err != nil {
		return err
	}
	return shared.AwaitDaemon(ctx, cluster.RealNodeName)
}
