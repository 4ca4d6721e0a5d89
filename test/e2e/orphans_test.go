package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

func (s *scene) awaitServing(name string) {
	s.Helper()
	s.eventually(func() error { return expect(inService(s.pod(name)), "pod %s does not serve", name) })
}

// waysOut are the ways in which a pod leaves its set.
var waysOut = map[string]func(web set, pod string){
	"relabelled": func(web set, pod string) {
		web.markPod(pod, "labels", map[string]*string{"app": new("quarantine")})
	},
	"orphaned": func(web set, _ string) { web.orphan() },
	"without its ID": func(web set, pod string) {
		web.markPod(pod, "labels", map[string]*string{v1alpha1.InstanceIDLabel: nil})
	},
}

func TestPodThatLeavesWhileDrainedReturnsToService(t *testing.T) {
	t.Parallel()
	for name, leave := range waysOut {
		t.Run(name, func(t *testing.T) {
			s := onRealNode(t)
			web := s.runningSet(1, grace(8))
			verify := s.holdBudgets(0, 2)
			web.edit(image("web:v2"))
			drained := s.awaitPod("in its grace period", inGracePeriod).Name
			leave(web, drained)
			s.awaitServing(drained)
			verify()
			status := s.pod(drained).Status.ContainerStatuses[0]
			if status.RestartCount != 1 || !s.runs(status, "web:v2") {
				s.Errorf("the container is %+v", status)
			}
		})
	}
}

func TestOrphanWhoseUpdateIsRefusedReturnsToService(t *testing.T) {
	s := simulated(t)
	var refusing atomic.Bool
	s.admitPods(func(pod *corev1.Pod, _ bool) error {
		return expect(!refusing.Load() || !hasImage("web:v2")(pod), "web:v2 is not signed")
	})
	web := s.runningSet(1, grace(8))
	web.edit(image("web:v2"))
	drained := s.awaitPod("in its grace period", inGracePeriod).Name
	refusing.Store(true)
	web.orphan()
	s.awaitServing(drained)
	s.expectRestarts(0)
}

func TestPodThatLeavesDuringAHookReturnsToService(t *testing.T) {
	t.Parallel()
	hook := &v1alpha1.LifecycleHook{LabelsHandler: map[string]string{"held": "true"}, MarkPodNotReady: true}
	for name, c := range map[string]struct {
		hooks   v1alpha1.Lifecycle
		trigger edit
	}{
		"preDelete":     {hooks: v1alpha1.Lifecycle{PreDelete: hook}, trigger: replicas(0)},
		"inPlaceUpdate": {hooks: v1alpha1.Lifecycle{InPlaceUpdate: hook}, trigger: image("web:v2")},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			web := s.runningSet(1, podLabel("held", "true"), func(set *v1alpha1.CloneSet) {
				set.Spec.Lifecycle = &c.hooks
			})
			web.edit(c.trigger)
			held := s.awaitPod("out of service", func(pod *corev1.Pod) bool { return !observe.Serving(pod) })
			web.orphan()
			s.awaitServing(held.Name)
			s.expectRestarts(0)
		})
	}
}

func TestPodOrphanedBeforeItsLaunchStarts(t *testing.T) {
	s := onRealNode(t)
	web := s.runningSet(1, podAnnotation(v1alpha1.LaunchPriorityAnnotation, "Ordered"), func(c *v1alpha1.CloneSet) {
		second := corev1.Container{Name: "second", Image: "web:v3", Args: []string{"pause"}}
		c.Spec.Template.Spec.Containers = append(c.Spec.Template.Spec.Containers, second)
	})
	// The copy is the pod as it was created: its gates are unset and it has no barrier.
	pod := s.pods()[0]
	web.orphan()
	fresh := newScene(t, shared, true)
	pod.ObjectMeta = asBackedUp(pod.ObjectMeta)
	pod.Status = corev1.PodStatus{}
	delete(pod.Annotations, v1alpha1.LaunchProgressAnnotation)
	delete(pod.Annotations, v1alpha1.LaunchCompletedAnnotation)
	get(s.Kube.CoreV1().Pods(fresh.namespace).Create(s.ctx, &pod, metav1.CreateOptions{}))(s)
	fresh.awaitServing(pod.Name)
}

// The cases share a cluster, in turn, since each needs to be its only controller.
func TestOwnershipAcrossOutages(t *testing.T) {
	t.Parallel()
	own := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	t.Run("drained pods leave while the controller is down", func(t *testing.T) {
		testPodsLeaveDuringOutage(newScene(t, own.Cluster, false))
	})
	t.Run("a creation is stored and its answer lost", func(t *testing.T) {
		testLostAnswerToCreation(newScene(t, own.Cluster, false))
	})
	t.Run("OpenKruise left a surge pod and a claim that it did not grow", func(t *testing.T) {
		testTakeoverOfSurgeAndClaims(newScene(t, own.Cluster, false))
	})
}

// startSoleController runs a controller with no leader election until the test ends.
func (s *scene) startSoleController() *cluster.Server {
	s.Helper()
	server := get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	s.Cleanup(server.Kill)
	return server
}

func testPodsLeaveDuringOutage(s *scene) {
	controller := s.startSoleController()
	sets := map[string]set{}
	for way := range waysOut {
		sets[way] = newScene(s.T, s.Cluster, false).runningSet(1, grace(10))
	}
	for _, web := range sets {
		web.edit(image("web:v2"))
	}
	drained := map[string]string{}
	for way, web := range sets {
		drained[way] = web.awaitPod("in its grace period", inGracePeriod).Name
	}
	controller.Kill()
	for way, web := range sets {
		waysOut[way](web, drained[way])
	}
	s.startSoleController()
	for way, web := range sets {
		web.awaitServing(drained[way])
	}
}

func testLostAnswerToCreation(s *scene) {
	proxy := s.proxy(cluster.Controller, s.Address())
	s.controllerBehind(proxy)
	var loseAnswer func()
	loseAnswer = func() {
		pods, err := s.podClient().List(s.ctx, metav1.ListOptions{})
		if err == nil && len(pods.Items) > 0 {
			panic(http.ErrAbortHandler)
		}
		proxy.AtNextWrite(loseAnswer)
	}
	proxy.AtNextWrite(loseAnswer)
	web := s.runningSet(1, s.claimTemplate("data", "1Gi"), noReuse)
	for _, r := range get(s.Requests(s.namespace))(s) {
		if r.Verb == "list" && r.Resource == "pods" && !strings.Contains(r.URI, "fieldSelector=metadata.name") {
			s.Errorf("the controller asked for %s", r.URI)
		}
	}

	web.edit(replicas(0))
	s.eventually(func() error { return expect(len(s.claims()) == 0, "the claim outlives its pod") })
}

func TestTerminatingNamespaceIsNoError(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1)
	s.must(s.Kube.CoreV1().Namespaces().Delete(s.ctx, s.namespace, metav1.DeleteOptions{}))
	// The namespace controller removes the set a few seconds later.
	_, _ = s.kubectl("", "scale", "clone", web.name, "--replicas=2")
	s.eventually(func() error {
		sets := get(s.sets().List(s.ctx, metav1.ListOptions{}))(s)
		return expect(len(sets.Items) == 0 || s.countRequests()["create pods"] > 2, "no creation was refused twice")
	})
	for line := range strings.Lines(sharedController.Log()) {
		if strings.Contains(line, "namespace "+s.namespace+" because it is being terminated") {
			s.Fatalf("the controller logged %s", line)
		}
	}
}
