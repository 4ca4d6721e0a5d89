package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/test/cluster"
)

// expectExit runs a program to its end and checks its code and its one line of output.
func (s *scene) expectExit(program string, args []string, code int, parts ...string) {
	s.Helper()
	process := get(s.Launch(program, args...))(s)
	got := get(process.Wait(s.ctx))(s)
	if got != code || strings.Count(process.Log(), "\n") != 1 {
		s.Errorf("%s %v exited with %d and printed:\n%s", program, args, got, process.Log())
	}
	s.must(containsAll(process.Log(), parts...))
}

func TestControllerSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{Bare: true})
	as := func(user cluster.User) []string { return []string{"--kubeconfig", s.Kubeconfig(user)} }

	s.expectExit("controller", []string{"--version"}, 0, "berth-controller ")
	s.expectExit("controller", []string{"--nonsense"}, 2, "--nonsense")
	s.expectExit("controller", []string{"--controllers=clonset"}, 1, `"clonset"`, "cloneset")
	s.expectExit("controller", []string{"--kubeconfig=missing"}, 1, "kubeconfig", "missing")
	s.expectExit("controller", as(cluster.Admin), 1, "clonesets.apps.kruise.io", "kubectl apply -f manifests/crds/")
	s.must(s.InstallBerth(s.ctx))
	s.expectExit("controller", as(cluster.Nobody), 1, "lack permission", "pods/status", "leases in namespace default")

	s.expectExit("daemon", as(cluster.Daemon), 1, "--node-name")
	s.expectExit("daemon", append(as(cluster.Nobody), "--node-name=a"), 1, "lack permission", "nodeimages/status")
	const notASocket = "tcp://localhost:1"
	s.expectExit("daemon", append(as(cluster.Daemon), "--node-name=a", "--runtime-endpoint="+notASocket), 1, notASocket)
	s.expectExit("controller", []string{"--controllers=imagepulljob"}, 1, "needs nodeimage")

	closedPort := cluster.FreeAddress()
	path := s.Dir + "/closed.kubeconfig"
	s.must(s.WriteKubeconfig(path, cluster.Admin, closedPort))
	s.expectExit("controller", []string{"--kubeconfig", path}, 1, "cannot reach", closedPort)
}

func TestEndpoints(t *testing.T) {
	s := simulated(t)
	s.runningSet(1)
	get(cluster.Get(s.ctx, sharedController.URL+"/healthz"))(s)
	s.must(containsAll(get(cluster.Get(s.ctx, sharedController.URL+"/metrics"))(s),
		`berth_reconcile_total{controller="cloneset",result="success"}`,
		`berth_reconcile_errors_total{controller="cloneset"}`,
		`berth_reconcile_duration_seconds_count{controller="cloneset"}`,
		`berth_workqueue_depth{name="cloneset"}`,
		`berth_rest_client_requests_total{code="201",method="POST"}`))
	if _, err := cluster.Get(s.ctx, sharedController.URL+"/debug/pprof/"); err == nil {
		s.Error("pprof is served without being asked for")
	}
}

func TestLeadersTakeTurns(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	holder := func() string {
		lease, err := s.Kube.CoordinationV1().Leases("berth-system").Get(s.ctx, "berth-controller", metav1.GetOptions{})
		if err != nil {
			return ""
		}
		return *lease.Spec.HolderIdentity
	}

	// The first is slow, so that its scale-up is long, and would keep the lease for an hour.
	first := get(s.StartController(s.ctx, "--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=1m",
		"--leader-elect-retry-period=10s", "--kube-api-qps=20", "--kube-api-burst=1"))(s)
	s.eventually(func() error { return expect(holder() != "", "nobody leads") })
	pprof := cluster.FreeAddress()
	// The second must keep its lease through a burst of creations on a busy machine.
	second := get(s.StartController(s.ctx, "--leader-elect-lease-duration=21s", "--leader-elect-renew-deadline=20s",
		"--leader-elect-retry-period=500ms", "--pprof-bind-address="+pprof))(s)
	get(cluster.Get(s.ctx, "http://"+pprof+"/debug/pprof/heap"))(s)

	web := s.newSet(200, budgets("20", "0"), grace(1))
	s.awaitPod("that serves", inService)
	if pods := s.pods(); len(pods) == 200 {
		s.Error("no pod became Ready before the last was created")
	}
	if strings.Contains(get(cluster.Get(s.ctx, second.URL+"/metrics"))(s), "berth_reconcile_total{") {
		s.Error("the standby is working")
	}

	verify := s.holdBudgets(0, 200)
	first.Signal(syscall.SIGTERM)
	if code := get(first.Wait(s.ctx))(s); code != 0 {
		s.Errorf("a clean shutdown exited with %d:\n%s", code, first.Tail())
	}
	web.awaitDone()
	verify()

	// The second dies mid-rollout, and a third finishes it within the budget.
	get(s.StartController(s.ctx, "--leader-elect-retry-period=500ms"))(s)
	verify = s.holdBudgets(180, 200)
	web.edit(image("web:v2"))
	s.awaitPod("in its grace period", inGracePeriod)
	second.Kill()
	web.awaitDone()
	verify()
	s.expectRestarts(1)
}

func TestOnlyCloneSetPodsAreWatched(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{})
	controller := get(s.StartController(s.ctx, "--leader-elect=false", "--controllers=cloneset"))(s)
	s.runningSet(0)
	controller.Kill() // a watch is logged when it ends

	isWatch := func(r cluster.Request) bool { return r.Verb == "watch" }
	isUnfiltered := func(r cluster.Request) bool { return !strings.Contains(r.URI, "cloneset-instance-id") }
	s.eventually(func() error {
		reads := slices.DeleteFunc(get(s.Requests(""))(s), func(r cluster.Request) bool { return r.Resource != "pods" })
		filteredWatch := slices.ContainsFunc(reads, isWatch) && !slices.ContainsFunc(reads, isUnfiltered)
		return expect(filteredWatch, "the pod requests are %+v", reads)
	})
}
