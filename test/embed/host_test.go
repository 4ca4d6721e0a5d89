// Package embed runs the embedding example against a real API server.
package embed

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/examples/embed/host"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/sandbox"
)

var testCluster *cluster.Cluster

func TestMain(m *testing.M) {
	sandbox.Main(func(ctx context.Context, s *sandbox.Sandbox) int {
		var err error
		testCluster, err = cluster.Start(ctx, s, cluster.Options{SimulatedNodes: 1})
		if err == nil {
			err = testCluster.PushExampleImages(ctx)
		}
		if err != nil {
			return sandbox.ExitCode(ctx, err)
		}
		return m.Run()
	})
}

// podWatches counts the watches of pods that pass through it.
type podWatches struct {
	*http.Transport
	count atomic.Int32
}

func (w *podWatches) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/api/v1/pods" && r.URL.Query().Has("watch") {
		w.count.Add(1)
	}
	return w.Transport.RoundTrip(r)
}

func TestTwoHostsInOneProcess(t *testing.T) {
	tlsConfig, err := rest.TLSConfigFor(testCluster.Config)
	if err != nil {
		t.Fatal(err)
	}
	watches := &podWatches{Transport: &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true}}
	config := &rest.Config{
		Host:        testCluster.Config.Host,
		BearerToken: testCluster.Config.BearerToken,
		Transport:   watches,
		QPS:         -1,
	}
	// Otherwise a server that cannot stream the first list is asked twice.
	featurestesting.SetFeatureDuringTest(t, features.WatchListClient, false)
	before := goleak.IgnoreCurrent()

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var hosts errgroup.Group
	for range 2 {
		hosts.Go(func() error { return host.Run(ctx, config, prometheus.NewRegistry()) })
	}
	_, applyErr := testCluster.Kubectl(ctx, "", "apply", "-f", "examples/cloneset.yaml")
	const allAvailable = "--for=jsonpath={.status.availableReplicas}=6"
	_, waitErr := testCluster.Kubectl(ctx, "", "wait", allAvailable, "--timeout=2m", "clone/web")
	workloadErr := awaitStateOfDeployment(ctx)
	cancel()
	if err := errors.Join(applyErr, waitErr, workloadErr, hosts.Wait()); err != nil {
		t.Fatal(err)
	}
	if count := watches.count.Load(); count != 1 {
		t.Errorf("pods were watched %d times, want once", count)
	}
	goleak.VerifyNone(t, before)
}

// awaitStateOfDeployment creates a Deployment that has opted in, and waits until a host has counted its pod.
func awaitStateOfDeployment(ctx context.Context) error {
	const deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api, berth.dev/in-place: "true"}}
    spec: {containers: [{name: api, image: "web:v1"}]}
`
	if _, err := testCluster.Kubectl(ctx, deployment, "create", "-f", "-"); err != nil {
		return err
	}
	for _, condition := range []string{"--for=create", "--for=jsonpath={.status.availableReplicas}=1"} {
		_, err := testCluster.Kubectl(ctx, "", "wait", condition, "--timeout=2m", "rolloutstate/deployment-api")
		if err != nil {
			return err
		}
	}
	return nil
}
