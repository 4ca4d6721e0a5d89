// Command cluster runs a test cluster with Berth until Ctrl-C.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/sandbox"
)

func main() {
	sandbox.Main(func(ctx context.Context, s *sandbox.Sandbox) int { return sandbox.ExitCode(ctx, run(ctx, s)) })
}

func run(ctx context.Context, s *sandbox.Sandbox) error {
	c, err := cluster.StartShowcase(ctx, s, os.Stdout)
	if err != nil {
		return err
	}
	door, err := s.Door()
	if err != nil {
		return err
	}
	go forward(ctx, door, c.Address())
	kubeconfig := filepath.Join(s.Dir, "kubeconfig")
	if err := c.WriteKubeconfig(kubeconfig, cluster.Admin, door.Addr().String()); err != nil {
		return err
	}

	fmt.Printf(`
The cluster is running. In another terminal, as the same user:

  export KUBECONFIG=%s
  export PATH=%s:%s:$PATH
  kubectl apply -f examples/deployment.yaml
  kubectl patch deployment shop -p '{"spec":{"template":{"metadata":{"labels":{"berth.dev/in-place":"true"}}}}}'
  kubectl rollout status deployment/shop
  kubectl set image deployment/shop web=web:v2
  kubectl berth status deployment/shop --watch
  kubectl apply -f examples/cloneset.yaml
  kubectl berth set image web web=web:v2
  kubectl berth status web --watch
  kubectl apply -f examples/imagepulljob.yaml
  kubectl get rolloutstates,clone,pods,imagepulljobs

Its images are web:v1 to web:v4, and web:faulty, which fails every other request. It has no way to any other registry.
Logs are in %s. Ctrl-C removes everything.
`, kubeconfig, filepath.Dir(s.Programs["kubectl"]), filepath.Dir(s.Programs["kubectl-berth"]), c.Dir)
	<-ctx.Done()
	return nil
}

// forward joins connections from outside the sandbox to the API server inside.
func forward(ctx context.Context, door net.Listener, address string) {
	for {
		outside, err := door.Accept()
		if err != nil {
			return
		}
		go func() {
			defer outside.Close()
			inside, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return
			}
			go func() {
				defer inside.Close()
				_, _ = io.Copy(inside, outside)
			}()
			_, _ = io.Copy(outside, inside)
		}()
	}
}
