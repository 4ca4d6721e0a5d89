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
	door, err := sandbox.APIDoor.Listen()
	if err != nil {
		return err
	}
	go forward(ctx, door, c.Address())
	registry, err := sandbox.RegistryDoor.Listen()
	if err != nil {
		return err
	}
	go forward(ctx, registry, c.Registry.Host)
	kubeconfig := filepath.Join(s.Dir, "kubeconfig")
	if err := c.WriteKubeconfig(kubeconfig, cluster.Admin, door.Addr().String()); err != nil {
		return err
	}

	fmt.Printf(`
The cluster is running. In another terminal, as the same user:

  export KUBECONFIG=%s
  export PATH=%s:%s:$PATH

Then follow docs/tutorial.md. The cluster has the images web:v1 to web:v4, and web:faulty, which fails every other
request. It has no way to any registry but its own. To add an image, which pods then name as myapp:1:

  docker tag myapp:1 %[4]s/library/myapp:1
  docker push %[4]s/library/myapp:1

That registry speaks plain HTTP and asks for no login, so podman needs --tls-verify=false.
Logs are in %[5]s. Ctrl-C removes everything.
`, kubeconfig, filepath.Dir(s.Programs["kubectl"]), filepath.Dir(s.Programs["kubectl-berth"]), registry.Addr(), c.Dir)
	<-ctx.Done()
	return nil
}

// forward joins connections from outside the sandbox to a server inside.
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
