package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/simnode"
)

// StartShowcase starts what the examples need: the best node that the sandbox allows,
// the images web:v1 to web:v4, and Berth. It tells out which kind of node that is.
func StartShowcase(ctx context.Context, s *sandbox.Sandbox, out io.Writer) (*Cluster, error) {
	options := Options{RealNode: true}
	node := "a real node (kubelet, containerd, runc)"
	if s.NoRealNode != "" {
		options = Options{SimulatedNodes: 3}
		node = "SIMULATED kubelets, because " + s.NoRealNode
	}
	_, _ = fmt.Fprintf(out, "==> Starting etcd, kube-apiserver, kube-controller-manager, kube-scheduler and %s\n", node)
	c, err := Start(ctx, s, options)
	if err != nil {
		return nil, err
	}
	if err := c.PushExampleImages(ctx); err != nil {
		return nil, err
	}
	if options.RealNode {
		_, _ = fmt.Fprintln(out, "==> Building Berth's image and installing it: kubectl apply -k manifests/")
		if err := c.deployWithPrometheus(ctx, out); err != nil {
			return nil, err
		}
		pods, err := c.Kubectl(ctx, "", "get", "pods", "--all-namespaces")
		_, _ = fmt.Fprint(out, pods)
		return c, errors.Join(err, c.AwaitDaemon(ctx, RealNodeName))
	}
	_, _ = fmt.Fprintln(out, "==> Starting Berth as a process, since simulated nodes run no pods")
	if _, err := c.StartController(ctx); err != nil {
		return nil, err
	}
	for i := range options.SimulatedNodes {
		// These end with the process.
		if _, err := c.SimulateDaemon(simnode.Name(i), &simnode.Runtime{Resolve: c.Registry.Digest}); err != nil {
			return nil, err
		}
		if err := c.AwaitDaemon(ctx, simnode.Name(i)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

const overlay = `
resources: [%q]
patches:
- target: {kind: Deployment}
  patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--prometheus-url=http://%s"}]'
`

// deployWithPrometheus goes without that program if the sandbox lacks it.
func (c *Cluster) deployWithPrometheus(ctx context.Context, out io.Writer) error {
	if c.Sandbox.Programs["prometheus"] == "" {
		return c.Deploy(ctx, "manifests/")
	}
	address, dir := PrometheusAddress(), c.path("overlay")
	_, _ = fmt.Fprintf(out, "==> Adding --prometheus-url=http://%s, which scrapes the namespace default\n", address)
	if _, err := c.StartPrometheus(ctx, address, "default"); err != nil {
		return err
	}
	manifests, err := filepath.Rel(dir, filepath.Join(c.Sandbox.Root, "manifests"))
	if err := errors.Join(err, os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	kustomization := fmt.Appendf(nil, overlay, manifests, address)
	if err := os.WriteFile(dir+"/kustomization.yaml", kustomization, 0o600); err != nil {
		return err
	}
	return c.Deploy(ctx, dir)
}

// PushExampleImages makes web:v1 to web:v4, and web:faulty, pullable by those short names.
func (c *Cluster) PushExampleImages(ctx context.Context) error {
	for _, version := range []string{"v1", "v2", "v3", "v4", "faulty"} {
		if _, err := c.Registry.Push(ctx, "library/web:"+version, version); err != nil {
			return err
		}
	}
	return nil
}
