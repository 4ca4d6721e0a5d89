package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/faultproxy"
	"github.com/berth-project/berth/test/promise"
)

// holdPromises returns a function that fails the test if a promise was broken since this call, or the cluster does
// not come to rest.
func (s *scene) holdPromises() (verify func()) {
	s.Helper()
	recording := get(promise.Record(s.ctx, s.Cluster, s.namespace))(s)
	return func() {
		s.Helper()
		s.eventually(func() error {
			checker, err := recording.Replay(s.ctx)
			if violation, broken := errors.AsType[*promise.Violation](err); broken {
				s.Fatal(violation)
			}
			if err != nil {
				return err
			}
			return checker.AtRest(func(image string) bool { return s.Registry.Digest(image) == "" })
		})
	}
}

func (s *scene) proxy(user cluster.User, upstream string) *faultproxy.Proxy {
	s.Helper()
	proxy := get(faultproxy.Start(s.Cluster, user, upstream))(s)
	s.Cleanup(proxy.Stop)
	return proxy
}

func (s *scene) controllerBehind(proxy *faultproxy.Proxy, args ...string) *cluster.Server {
	s.Helper()
	args = append([]string{"--kubeconfig=" + proxy.Kubeconfig, "--leader-elect=false"}, args...)
	server := get(s.StartController(s.ctx, args...))(s)
	s.Cleanup(server.Kill)
	return server
}

// killAtEachWrite gives every life of the controller one stored write, and no answer to it.
func (s *scene) killAtEachWrite(proxy *faultproxy.Proxy, args ...string) (stop func() (deaths int)) {
	args = append(args, "--kubeconfig="+proxy.Kubeconfig, "--leader-elect=false",
		"--metrics-bind-address=0", "--health-probe-bind-address=0")
	stopping := make(chan struct{})
	stopped := make(chan int)
	go func() {
		for deaths := 0; ; deaths++ {
			launched := make(chan *cluster.Process, 1)
			dead := make(chan struct{})
			proxy.AtNextWrite(func() {
				(<-launched).Kill()
				close(dead)
			})
			process, err := s.Launch("controller", args...)
			if err != nil {
				panic(err)
			}
			launched <- process
			select {
			case <-dead:
			case <-s.ctx.Done():
				process.Kill()
				return
			case <-stopping:
				process.Kill()
				stopped <- deaths
				return
			}
		}
	}()
	return func() int {
		close(stopping)
		return <-stopped
	}
}

// The cases share a cluster, in turn, since each needs to be its only controller.
func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	own := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	setup := get(own.StartController(own.ctx, "--leader-elect=false"))(own)
	nodes := own.newFleet(3)
	setup.Kill()
	cases := []struct {
		name string
		test func(*scene, *fleet)
	}{
		{"kill -9 at each write of a rollout", testKillsDuringRollout},
		{"kill -9 at each write of a pull job", testKillsDuringPullJob},
		{"delayed, cut and expired watches", testBrokenWatches},
		{"priority and fairness turns writes away", testThrottledWrites},
		{"API server restart", testAPIServerRestart},
		{"frozen leader wakes after failover", testFrozenLeader},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, own.Cluster, false)
			verify := s.holdPromises()
			c.test(s, nodes)
			verify()
		})
	}
}

// onFleet makes a job choose the nodes of another namespace's fleet.
func onFleet(nodes *fleet) jobEdit {
	return func(t *v1alpha1.ImagePullJobTemplate) { t.Selector.MatchLabels["test"] = nodes.namespace }
}

func testKillsDuringRollout(s *scene, nodes *fleet) {
	stop := s.killAtEachWrite(s.proxy(cluster.Controller, s.Address()))
	web := s.runningSet(2, nodes.hosts, pullFirst, budgets("0", "1"), grace(2))
	before := s.pods()
	web.edit(image("web:v2"))
	web.awaitDone()
	s.awaitJobs(0)
	deaths := stop()
	s.Logf("%d deaths", deaths)
	s.must(expect(deaths >= 2*2+2*3, "only %d deaths", deaths))
	s.expectSamePods(before)
	s.expectRestarts(1)
	s.controllerBehind(s.proxy(cluster.Controller, s.Address()))
}

func testKillsDuringPullJob(s *scene, nodes *fleet) {
	s.login("login", "password")
	_, _, earlier := nodes.counts()
	stop := s.killAtEachWrite(s.proxy(cluster.Controller, s.Address()))
	s.newJob("job", s.unique("a"), onFleet(nodes), secrets("login"), always, ttl(0)).awaitGone()
	deaths := stop()
	_, _, pulls := nodes.counts()
	s.Logf("%d deaths", deaths)
	s.must(expect(deaths >= 3+5 && pulls-earlier == 3, "%d deaths and %d pulls", deaths, pulls-earlier))
	s.controllerBehind(s.proxy(cluster.Controller, s.Address()))
}

func testBrokenWatches(s *scene, nodes *fleet) {
	proxy := s.proxy(cluster.Controller, s.Address())
	s.controllerBehind(proxy)
	web := s.runningSet(4, nodes.hosts)

	// The delay starts at the new revision: any earlier write may precede the edit, which would then go unseen.
	hold := proxy.HoldAfter(s.namespace, func(write faultproxy.Write) bool {
		return write == faultproxy.Write{Verb: "create", Resource: "controllerrevisions"}
	})
	web.edit(image("web:v2"))
	s.eventually(func() error { return expect(hold.Reached(), "no new revision is stored") })
	resume := proxy.DelayWatches()
	s.Cleanup(resume)
	hold.Resume()
	// With no event at all, the controller gets to the second pod by asking the API server.
	s.awaitPods(2, hasImage("web:v2"))
	resume()
	web.awaitDone()

	for i, expire := range []bool{false, true} {
		next := fmt.Sprint("web:v", 3-2*i)
		j := s.newJob(fmt.Sprint("job-", i), s.unique(fmt.Sprint(i)), onFleet(nodes))
		web.edit(image(next), strategy("ReCreate"), budgets("1", "1"))
		s.awaitPods(1, hasImage(next))
		proceed := proxy.DelayWatches()
		s.Cleanup(proceed)
		web.edit(replicas(int32(5 + i)))
		proxy.CutWatches(expire)
		proceed()
		web.awaitDone()
		j.awaitEnd(v1alpha1.JobComplete)
	}
	s.must(expect(proxy.Expired.Load() > 0, "no watch got 410 Gone"))
}

func testThrottledWrites(s *scene, nodes *fleet) {
	const pods = 10
	s.Cleanup(get(s.StartController(s.ctx, "--leader-elect=false"))(s).Kill)
	web := s.runningSet(pods, nodes.hosts, budgets("100%", "0"))
	s.throttlePodWrites()
	web.edit(image("web:v2"))
	web.awaitDone()
	s.expectRestarts(1)

	turnedAway := map[string]time.Time{}
	for _, r := range get(s.Requests(s.namespace))(s) {
		if r.User != cluster.Controller || r.Verb != "patch" || !strings.HasPrefix(r.Resource, "pods") {
			continue
		}
		if wait := r.At.Sub(turnedAway[r.Name]); wait < time.Second {
			s.Errorf("pod %s was written again %v after a 429", r.Name, wait)
		}
		if r.Code == http.StatusTooManyRequests {
			turnedAway[r.Name] = r.At
		}
	}
	s.must(expect(len(turnedAway) > 0, "no write got 429"))
}

// The checker's watch needs an API server that stays, so Berth gets one of its own.
func testAPIServerRestart(s *scene, nodes *fleet) {
	address := cluster.FreeAddress()
	server := get(s.AddAPIServer(s.ctx, address))(s)
	proxy := s.proxy(cluster.Controller, address)
	s.controllerBehind(proxy)
	web := s.runningSet(4, nodes.hosts, grace(2))
	j := s.newJob("job", s.unique("a"), onFleet(nodes))
	web.edit(image("web:v2"))
	s.awaitPod("in its grace period", inGracePeriod)
	server.Kill()
	s.Cleanup(get(s.AddAPIServer(s.ctx, address))(s).Kill)
	web.awaitDone()
	j.awaitEnd(v1alpha1.JobComplete)
	s.expectRestarts(1)
}

func testFrozenLeader(s *scene, nodes *fleet) {
	election := []string{"--leader-elect", "--leader-elect-retry-period=500ms"}
	proxy := s.proxy(cluster.Controller, s.Address())
	first := s.controllerBehind(proxy, election...)
	web := s.runningSet(3, nodes.hosts, grace(2))
	s.controllerBehind(s.proxy(cluster.Controller, s.Address()), election...)
	web.edit(image("web:v2"))
	// At this point it has nothing in flight, and wakes with an update to apply.
	web.awaitCounts(3, 2, 1)
	first.Signal(syscall.SIGSTOP)
	web.edit(image("web:v3"), replicas(4))
	s.awaitPods(2, hasImage("web:v3"))
	writes := proxy.Writes.Load()
	first.Signal(syscall.SIGCONT)
	code := get(first.Wait(s.ctx))(s)
	if code == 0 || !strings.Contains(first.Log(), "lost the leader lease") || proxy.Writes.Load() != writes {
		s.Errorf("it sent %d writes and exited with %d:\n%s", proxy.Writes.Load()-writes, code, first.Tail())
	}
	web.awaitDone()
}

func (s *scene) awaitPods(least int, matches func(*corev1.Pod) bool) {
	s.Helper()
	s.eventually(func() error {
		found := 0
		for _, pod := range get(s.podClient().List(s.ctx, metav1.ListOptions{}))(s).Items {
			if matches(&pod) {
				found++
			}
		}
		return expect(found >= least, "%d pods match, want %d", found, least)
	})
}

// throttlePodWrites leaves the controller's pod patches in this namespace the fewest seats, and no queue.
func (s *scene) throttlePodWrites() {
	s.Helper()
	client := s.Kube.FlowcontrolV1()
	meta := metav1.ObjectMeta{Name: s.namespace}
	get(client.PriorityLevelConfigurations().Create(s.ctx, &flowcontrolv1.PriorityLevelConfiguration{
		ObjectMeta: meta,
		Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
			Type: flowcontrolv1.PriorityLevelEnablementLimited,
			Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
				NominalConcurrencyShares: new(int32(1)),
				BorrowingLimitPercent:    new(int32(0)),
				LimitResponse:            flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
			},
		},
	}, metav1.CreateOptions{}))(s)
	get(client.FlowSchemas().Create(s.ctx, &flowcontrolv1.FlowSchema{
		ObjectMeta: meta,
		Spec: flowcontrolv1.FlowSchemaSpec{
			PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: meta.Name},
			Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
				Subjects: []flowcontrolv1.Subject{{
					Kind:  flowcontrolv1.SubjectKindGroup,
					Group: &flowcontrolv1.GroupSubject{Name: "system:authenticated"},
				}},
				ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
					Verbs:      []string{"patch"},
					APIGroups:  []string{""},
					Resources:  []string{"pods", "pods/status"},
					Namespaces: []string{s.namespace},
				}},
			}},
		},
	}, metav1.CreateOptions{}))(s)
	s.eventually(func() error {
		conditions := get(client.FlowSchemas().Get(s.ctx, meta.Name, metav1.GetOptions{}))(s).Status.Conditions
		// A flow schema's only condition is Dangling.
		inForce := len(conditions) > 0 && conditions[0].Status == flowcontrolv1.ConditionFalse
		return expect(inForce, "the flow schema is not in force")
	})
}
