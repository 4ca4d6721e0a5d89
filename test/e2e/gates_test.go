package e2e

import (
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
)

// The hook makes the old container take a while to stop, and it passes for ready all that time. The new container's
// hook keeps the kubelet from reporting it until well after the daemon has reported the exit.
func TestGateOpensBetweenTheOldContainersExitAndTheNewOnesReport(t *testing.T) {
	s := onRealNode(t)
	pause := &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 4}}
	web := s.runningSet(1, container(func(c *corev1.Container) {
		c.Lifecycle = &corev1.Lifecycle{PreStop: pause, PostStart: pause}
	}))
	old := s.pods()[0].Status.ContainerStatuses[0].ContainerID

	var openedEarly, readyWhileOld atomic.Bool
	watch := get(observe.Pods(s.ctx, s.Kube, s.namespace, func(_, pod *corev1.Pod, _ int) {
		if pod == nil || !hasImage("web:v2")(pod) || pod.Status.ContainerStatuses[0].ContainerID != old {
			return
		}
		if !podstate.Is(pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionTrue) {
			return
		}
		openedEarly.Store(true)
		if podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue) {
			readyWhileOld.Store(true)
		}
	}))(s)
	web.edit(image("web:v2"))
	web.awaitDone()
	get(watch.Stop())(s)

	kubeletSaysWhatItSaw := s.pods()[0].Status.ObservedGeneration > 0
	if openedEarly.Load() != kubeletSaysWhatItSaw || readyWhileOld.Load() {
		s.Errorf("with the old container in the status, the gate was open: %t, and the pod Ready: %t",
			openedEarly.Load(), readyWhileOld.Load())
	}
	s.expectRunning("web:v2", "v2")
}

func TestNewPodsGetEachGateOpenedOnce(t *testing.T) {
	t.Parallel()
	c := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	get(c.StartController(c.ctx))(c)
	for name, withPolicies := range map[string]bool{"by the policy": true, "by the controller": false} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.Cluster, false)
			s.must(s.SetPolicies(s.ctx, s.namespace, withPolicies))
			s.runningSet(5)
			s.expectEachGateOnce()
			byPolicy := withPolicies && s.PolicyVersion != ""
			if patches := s.countRequests()["patch pods/status"]; (patches == 0) != byPolicy {
				s.Errorf("the controller has sent %d patches", patches)
			}
		})
	}
}

func (s *scene) expectEachGateOnce() {
	s.Helper()
	want := []corev1.PodConditionType{v1alpha1.InPlaceUpdateReady, v1alpha1.KruisePodReady}
	for _, pod := range s.pods() {
		var gates []corev1.PodConditionType
		for _, condition := range pod.Status.Conditions {
			if podstate.HasGate(&pod, condition.Type) {
				gates = append(gates, condition.Type)
			}
		}
		if !slices.Equal(gates, want) {
			s.Errorf("pod %s has the conditions %v", pod.Name, pod.Status.Conditions)
		}
	}
}
