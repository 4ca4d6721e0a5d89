package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// InstallBerth applies the CRDs and gives the Controller user its role.
func (c *Cluster) InstallBerth(ctx context.Context) error {
	for _, args := range [][]string{
		{"apply", "-f", "manifests/crds/", "-f", "manifests/controller-role.yaml"},
		{"create", "clusterrolebinding", "berth-controller", "--clusterrole=berth-controller", "--user=" + string(Controller)},
		{"wait", "--for=condition=Established", "crd", "--all"},
	} {
		if _, err := c.Kubectl(ctx, "", args...); err != nil {
			return err
		}
	}
	return nil
}

// Server is one of Berth's servers, running as a process.
type Server struct {
	*Process
	// URL serves /healthz, /readyz and /metrics.
	URL string
}

// StartController returns when the controller is ready; it may be a standby.
func (c *Cluster) StartController(ctx context.Context, args ...string) (*Server, error) {
	return c.startServer(ctx, "controller", Controller, args)
}

func (c *Cluster) startServer(ctx context.Context, program string, user User, args []string) (*Server, error) {
	address := FreeAddress()
	process, err := c.Launch(program, append([]string{
		"--kubeconfig=" + c.Kubeconfig(user), "--metrics-bind-address=" + address, "--health-probe-bind-address=" + address,
	}, args...)...)
	if err != nil {
		return nil, err
	}
	server := &Server{Process: process, URL: "http://" + address}
	return server, process.await(ctx, func(ctx context.Context) error {
		_, err := Get(ctx, server.URL+"/readyz")
		return err
	})
}

// Get returns the body of a 200 answer, over a new connection.
func Get(ctx context.Context, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
