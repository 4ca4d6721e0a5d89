// Package cluster runs a real Kubernetes control plane, with a real node or simulated
// ones, for the tests and the demo.
package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/test/registry"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/simnode"
)

// Options choose what a cluster has beside its control plane.
type Options struct {
	// RealNode adds a kubelet with containerd. A sandbox holds one at most.
	RealNode bool
	// SimulatedNodes are tainted if there is a real node too; see simnode.Place.
	SimulatedNodes int
	// Bare leaves out Berth's CRDs, roles and admission policies.
	Bare bool
	// NoBeta leaves the beta of MutatingAdmissionPolicy off, as it is by default in Kubernetes 1.34 and 1.35.
	NoBeta bool
}

// Cluster is a running cluster. Its clients have all rights.
type Cluster struct {
	Sandbox *sandbox.Sandbox
	Dir     string

	Config   *rest.Config
	Kube     kubernetes.Interface
	Berth    versioned.Interface
	Registry *registry.Registry
	// Simulated is nil without simulated nodes.
	Simulated *simnode.Nodes
	// Env is added to the environment of the programs launched from now on.
	Env []string
	// PolicyVersion is the version in which MutatingAdmissionPolicy is served. If it is empty, the cluster goes
	// without Berth's admission policies.
	PolicyVersion string

	address     string
	serverFlags []string
	certificate []byte
	tokens      map[User]string

	mu        sync.Mutex
	processes []*Process
}

// Start returns when pods can be created, the admission policies are in force and every node is Ready.
func Start(ctx context.Context, s *sandbox.Sandbox, options Options) (_ *Cluster, err error) {
	c := &Cluster{Sandbox: s}
	c.Dir, err = os.MkdirTemp(s.Dir, "cluster-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	c.Registry, err = registry.Start(ctx, s.Programs["web"])
	if err != nil {
		return nil, err
	}
	if err := c.startAPIServer(ctx, options); err != nil {
		return nil, err
	}
	// The garbage collector looks for new kinds only twice a minute, so they come first.
	if !options.Bare {
		if err := c.applyBerth(ctx); err != nil {
			return nil, err
		}
	}
	manager, err := c.startManagers()
	if err != nil {
		return nil, err
	}
	if err := c.startNodes(ctx, options); err != nil {
		return nil, err
	}
	err = manager.await(ctx, func(ctx context.Context) error { return c.hasServiceAccount(ctx, "default") })
	if err != nil {
		return nil, err
	}
	return c, c.AwaitPolicies(ctx, "default", !options.Bare)
}

func (c *Cluster) startNodes(ctx context.Context, options Options) (err error) {
	if options.RealNode {
		if err := c.startNode(ctx); err != nil {
			return err
		}
	}
	if options.SimulatedNodes > 0 {
		c.Simulated, err = simnode.Start(context.WithoutCancel(ctx), c.Kube, simnode.Options{
			Count:   options.SimulatedNodes,
			Tainted: options.RealNode,
			Resolve: c.Registry.Digest,
		})
	}
	return err
}

// Stop ends the cluster's programs. The sandbox removes the real node's containers.
func (c *Cluster) Stop() {
	if c.Simulated != nil {
		c.Simulated.Stop()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	if c.Registry != nil {
		c.Registry.Stop()
	}
}

// Kubectl runs kubectl in the checkout as the administrator, and returns all that it printed.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	common := []string{"--kubeconfig", c.Kubeconfig(Admin), "--cache-dir", c.path("kubectl")}
	cmd := exec.CommandContext(ctx, c.Sandbox.Programs["kubectl"], append(common, args...)...)
	cmd.Dir = c.Sandbox.Root
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// write stores a file in the cluster's folder.
func (c *Cluster) write(files map[string]string) error {
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(c.path(name)), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(c.path(name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }
