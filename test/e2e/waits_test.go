package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

func cpuAndMemoryLimit(cpu, memoryLimit string) edit {
	return container(func(c *corev1.Container) {
		c.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse("16Mi")}
		c.Resources.Limits = corev1.ResourceList{"memory": resource.MustParse(memoryLimit)}
	})
}

// isKubernetes reports whether the cluster has this version or a later one.
func (s *scene) isKubernetes(least string) bool {
	s.Helper()
	served := get(s.Kube.Discovery().ServerVersion())(s).GitVersion
	return version.MustParse(served).AtLeast(version.MustParse(least))
}

func (s *scene) needsKubernetes(least string) {
	s.Helper()
	if !s.isKubernetes(least) {
		s.Skipf("this needs Kubernetes %s", least)
	}
}

func TestResizeCompletesWithValuesThatTheKubeletRounds(t *testing.T) {
	s := onRealNode(t)
	s.needsResize()
	web := s.runningSet(1, cpuAndMemoryLimit("10m", "1.1Gi"))
	before := s.pods()
	web.edit(image("web:v2"), cpuAndMemoryLimit("20m", "1.1Gi"))
	web.awaitDone()
	web.edit(cpuAndMemoryLimit("1m", "1.2Gi"))
	web.awaitDone()
	s.expectSamePods(before)
}

func TestResizeThatTheKubeletCannotMakeEnds(t *testing.T) {
	s := onRealNode(t)
	s.needsKubernetes("1.34")
	web := s.runningSet(1, cpuAndMemoryLimit("10m", "256Mi"), strategy("InPlaceOnly"))
	before := s.pods()
	get(cluster.Get(s.ctx, "http://"+before[0].Status.PodIP+":8080/hold/48"))(s)
	web.edit(cpuAndMemoryLimit("10m", "24Mi"))
	web.awaitProgress(v1alpha1.ReasonInPlaceUpdateNotPossible, "the resize of its resources fails", "usage")
	web.awaitCounts(1, 1, 0)
	if limit := s.pods()[0].Spec.Containers[0].Resources.Limits.Memory().String(); limit != "256Mi" {
		s.Errorf("the pod was left with a limit of %s", limit)
	}
	web.edit(strategy("InPlaceIfPossible"))
	web.awaitDone()
	s.expectNewPods(before)
}

func TestInfeasibleResizeBesideANewImageStrandsNoPod(t *testing.T) {
	s := onRealNode(t)
	s.needsResize()
	web := s.runningSet(2, cpuAndMemoryLimit("10m", "64Mi"), strategy("InPlaceOnly"))
	verify := s.holdBudgets(1, 2)
	web.edit(image("web:v2"), cpuAndMemoryLimit("900", "64Mi"))
	web.awaitProgress(v1alpha1.ReasonInPlaceUpdateNotPossible, "cpu")
	web.awaitCounts(2, 2, 0)
	verify()
	s.expectRunning("web:v1", "v1")
}

func TestRepeatedRestartsNeverWaitForTheKubeletsBackOff(t *testing.T) {
	s := onRealNode(t)
	web := s.runningSet(1)
	for i := range 4 {
		before := s.pods()
		web.edit(podAnnotation(v1alpha1.RestartedAtAnnotation, fmt.Sprint(i)))
		web.awaitDone()
		if firstOfThisPod := i%2 == 0; firstOfThisPod {
			s.expectSamePods(before)
			s.expectRestarts(1)
		} else {
			s.expectNewPods(before)
		}
	}
	s.awaitEvent("SuccessfulUpdatePodReCreate", "back off")
}

func TestContainerThatWouldStayDeadIsReplaced(t *testing.T) {
	s := onRealNode(t)
	s.needsKubernetes("1.35")
	neverRestart := container(func(c *corev1.Container) { c.RestartPolicy = new(corev1.ContainerRestartPolicyNever) })
	web := s.runningSet(1, neverRestart)
	web.edit(podAnnotation(v1alpha1.RestartedAtAnnotation, "now"))
	web.awaitDone()
	s.awaitEvent("SuccessfulUpdatePodReCreate", "spec.containers[0].restartPolicy")
}

func TestResizeRestartsContainersInOrder(t *testing.T) {
	s := onRealNode(t)
	s.needsResize()
	both := func(memory string) edit {
		return func(c *v1alpha1.CloneSet) {
			requests("10m", memory)(c)
			containers := c.Spec.Template.Spec.Containers
			containers[1].Resources = containers[0].Resources
			containers[1].ResizePolicy = containers[0].ResizePolicy
		}
	}
	web := s.runningSet(1, podAnnotation(v1alpha1.LaunchPriorityAnnotation, "Ordered"), func(c *v1alpha1.CloneSet) {
		spec := &c.Spec.Template.Spec
		spec.Containers[0].ReadinessProbe.InitialDelaySeconds = 3
		spec.Containers = append(spec.Containers, corev1.Container{Name: "x", Image: "web:v1", Args: []string{"pause"}})
	}, both("16Mi"))
	web.edit(both("32Mi"))
	web.awaitDone()
	statuses := s.pods()[0].Status.ContainerStatuses
	lead := statuses[1].State.Running.StartedAt.Sub(statuses[0].State.Running.StartedAt.Time)
	if statuses[0].RestartCount != 1 || statuses[1].RestartCount != 1 || lead < 2*time.Second {
		s.Errorf("the containers are %+v", statuses)
	}
}
