package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

func initContainer(i int, image string) edit {
	return func(c *v1alpha1.CloneSet) { c.Spec.Template.Spec.InitContainers[i].Image = image }
}

func TestSidecarGoesInPlaceAndARunOnceInitContainerDoesNot(t *testing.T) {
	s := onRealNode(t)
	web := s.runningSet(1, pullFirst, func(c *v1alpha1.CloneSet) {
		c.Spec.Template.Spec.InitContainers = []corev1.Container{
			{Name: "once", Image: "web:v1", Args: []string{"sleep", "0"}},
			{
				Name:          "side",
				Image:         "web:v1",
				Args:          []string{"pause"},
				RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
			},
		}
	})
	before := s.pods()
	web.edit(initContainer(1, "web:v2"))
	web.awaitDone()
	s.expectRestarts(0)
	restarts := int32(1)
	if before[0].Status.ObservedGeneration > 0 {
		s.expectSamePods(before)
	} else {
		restarts = 0
		s.awaitEvent("SuccessfulUpdatePodReCreate", "spec.initContainers[1].image", "1.34")
	}
	side := s.pods()[0].Status.InitContainerStatuses[1]
	if side.RestartCount != restarts || !s.runs(side, "web:v2") {
		s.Errorf("the sidecar is %+v", side)
	}
	web.edit(initContainer(0, "web:v2"))
	web.awaitDone()
	s.awaitEvent("SuccessfulUpdatePodReCreate", "spec.initContainers[0].image")
}

func TestNoDrainContainerKeepsTheGateOpen(t *testing.T) {
	s := onRealNode(t)
	web := s.runningSet(2, grace(3600), annotation(v1alpha1.NoDrainContainersAnnotation, "web"))
	stop := s.watchDrains()
	web.edit(image("web:v2"))
	web.awaitDone()
	drained, seen := stop()
	if drained || seen.FewestServing < 1 {
		s.Errorf("a gate closed: %v; saw %+v", drained, seen)
	}
	s.expectRunning("web:v2", "v2")
}

func requests(cpu, memory string) edit {
	return container(func(c *corev1.Container) {
		c.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
		c.ResizePolicy = []corev1.ContainerResizePolicy{{
			ResourceName:  "memory",
			RestartPolicy: corev1.RestartContainer,
		}}
	})
}

func TestResize(t *testing.T) {
	s := onRealNode(t)
	s.needsResize()
	web := s.runningSet(1, requests("10m", "16Mi"), grace(1))
	before := s.pods()
	verify := s.holdBudgets(1, 1)
	web.edit(requests("20m", "16Mi"))
	web.awaitDone()
	verify()
	s.expectRestarts(0)
	if got := s.pods()[0].Status.ContainerStatuses[0].Resources.Requests.Cpu().String(); got != "20m" {
		s.Errorf("the container has %s", got)
	}

	// Memory restarts it, so the pod leaves service first.
	verify = s.holdBudgets(0, 1)
	web.edit(requests("20m", "32Mi"))
	web.awaitDone()
	if verify().FewestServing != 0 {
		s.Error("the pod was not drained")
	}
	s.expectRestarts(1)
	s.expectSamePods(before)
}

func (s *scene) canResize() bool {
	s.Helper()
	served := get(s.Kube.Discovery().ServerResourcesForGroupVersion("v1"))(s).APIResources
	return slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == "pods/resize" })
}

func (s *scene) needsResize() {
	if !s.canResize() {
		s.Skip("this Kubernetes has no pods/resize")
	}
}

// On a Kubernetes without pods/resize, this tests the fallback for that instead.
func TestInfeasibleResize(t *testing.T) {
	s := onRealNode(t)
	// The kubelet says this, or in newer versions the API server.
	cause := "didn't have enough"
	if !s.canResize() {
		cause = "does not resize"
	}
	cpu := func(request string) edit {
		return container(func(c *corev1.Container) {
			c.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(request)}
		})
	}
	web := s.runningSet(2, cpu("10m"), strategy("InPlaceOnly"))
	verify := s.holdBudgets(2, 2)
	web.edit(cpu("900"))
	web.awaitProgress(v1alpha1.ReasonInPlaceUpdateNotPossible, cause)
	web.edit(cpu("10m"))
	web.awaitDone()
	verify()

	verify = s.holdBudgets(1, 2)
	web.edit(cpu("900"), strategy("InPlaceIfPossible"))
	s.awaitEvent("SuccessfulUpdatePodReCreate", cause)
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "Insufficient cpu")
	verify()
}

func envFromAnnotation(c *corev1.Container) {
	field := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['note']"}
	c.Env = []corev1.EnvVar{{Name: "NOTE", ValueFrom: &corev1.EnvVarSource{FieldRef: field}}}
}

func TestEachChangeOfEnvironmentRestartsOnce(t *testing.T) {
	s := onRealNode(t)
	web := s.runningSet(1, container(envFromAnnotation), podAnnotation("note", "first"))
	before := s.pods()
	for i, c := range []struct{ note, image string }{{"two\nlines = \"é\" $(X)", "web:v1"}, {"", "web:v2"}} {
		verify := s.holdBudgets(0, 1)
		web.edit(podAnnotation("note", c.note), image(c.image))
		web.awaitDone()
		verify()
		s.expectRestarts(int32(i + 1))
		if got := get(cluster.Get(s.ctx, "http://"+before[0].Status.PodIP+":8080/env/NOTE"))(s); got != c.note {
			s.Errorf("the variable is %q, want %q", got, c.note)
		}
	}
	s.expectSamePods(before)
}

func TestRestartHonoursPreStop(t *testing.T) {
	s := onRealNode(t)
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	web := s.runningSet(1, func(c *v1alpha1.CloneSet) {
		spec := &c.Spec.Template.Spec
		spec.Containers[0].Lifecycle = &corev1.Lifecycle{
			PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/web", "sleep", "4"}}},
		}
		spec.Containers = append(spec.Containers, corev1.Container{
			Name:  "x",
			Image: "web:v1",
			Args:  []string{"pause"},
			Lifecycle: &corev1.Lifecycle{
				PreStop: &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{
					Host: "127.0.0.1",
					Port: intstr.FromInt(port),
				}},
			},
		})
	})
	asked := time.Now().Truncate(time.Second)
	web.edit(podAnnotation(v1alpha1.RestartedAtAnnotation, "now"))
	web.awaitDone()
	statuses := s.pods()[0].Status.ContainerStatuses
	stopped := statuses[0].LastTerminationState.Terminated.FinishedAt
	hooksRan := stopped.Sub(asked) >= 4*time.Second && calls.Load() == 1
	restartedOnce := statuses[0].RestartCount == 1 && statuses[1].RestartCount == 1
	if !hooksRan || !restartedOnce {
		s.Errorf("asked at %v, with %d calls of the hook: %+v", asked, calls.Load(), statuses)
	}
	s.awaitEvent("Killing", "in-place update")
}

func TestRestartWithoutADaemon(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1, strategy("InPlaceOnly"), container(envFromAnnotation))
	web.edit(podAnnotation("note", "new"))
	web.awaitProgress(v1alpha1.ReasonInPlaceUpdateNotPossible, "spec.containers[0].env[0]", "no daemon")
	web.edit(strategy("InPlaceIfPossible"))
	web.awaitDone()
	s.awaitEvent("SuccessfulUpdatePodReCreate", "no daemon")
}

func TestContainersStartAndRestartInOrder(t *testing.T) {
	s := onRealNode(t)
	both := func(image string) edit {
		return func(c *v1alpha1.CloneSet) {
			c.Spec.Template.Spec.Containers[0].Image = image
			c.Spec.Template.Spec.Containers[1].Image = image
		}
	}
	web := s.runningSet(1, podAnnotation(v1alpha1.LaunchPriorityAnnotation, "Ordered"), func(c *v1alpha1.CloneSet) {
		spec := &c.Spec.Template.Spec
		spec.Containers[0].ReadinessProbe.InitialDelaySeconds = 3
		spec.Containers = append(spec.Containers, corev1.Container{Name: "x", Image: "web:v1", Args: []string{"pause"}})
	})
	expectOrder := func(image string) {
		s.Helper()
		statuses := s.pods()[0].Status.ContainerStatuses
		lead := statuses[1].State.Running.StartedAt.Sub(statuses[0].State.Running.StartedAt.Time)
		if lead < 2*time.Second || !s.runs(statuses[1], image) {
			s.Errorf("the containers are %+v", statuses)
		}
	}
	expectOrder("web:v1")
	web.edit(both("web:v2"))
	s.awaitPod("in its first batch", hasImage("web:v2"))
	web.edit(image("web:v3"))
	web.awaitDone()
	s.expectRunning("web:v3", "v3")
	if second := s.pods()[0].Status.ContainerStatuses[1]; !s.runs(second, "web:v2") {
		s.Errorf("the second container is %+v", second)
	}
	web.edit(both("web:v1"))
	web.awaitDone()
	expectOrder("web:v1")
}
