package daemon

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// podWithNewImage has an update under way, for which the kubelet is stopping the instance c1.
func podWithNewImage() *corev1.Pod {
	pod := restartingPod(nil)
	pod.Labels[v1alpha1.RestartingLabel] = podstate.StoppedByKubelet
	pod.Annotations[v1alpha1.InPlaceUpdateStateAnnotation] = `{"revision":"new",` +
		`"lastContainerStatuses":{"app":{"containerID":"fake://c1","image":"app:1","conclusive":true}}}`
	pod.Spec.Containers[0].Image = "app:2"
	pod.Generation = 2
	pod.Status.ObservedGeneration = 2
	return pod
}

// expectNoExit waits until the daemon has asked the runtime a few times.
func (n *node) expectNoExit() {
	n.Helper()
	n.eventually("the daemon keeps asking", func() bool { return len(n.runtime.calls()) > 3 })
	if exited := n.status().ExitedContainers; len(exited) > 0 {
		n.Fatalf("the daemon reports the exits of %v", exited)
	}
}

func TestExitIsReportedOnceItHasHappened(t *testing.T) {
	n := newNodeRunning(t, podWithNewImage())
	n.start()
	n.expectNoExit()

	n.runtime.allExited.Store(true)
	n.eventually("the exit of c1 alone is reported", func() bool {
		return slices.Equal(n.status().ExitedContainers, []string{"fake://c1"})
	})
	if slices.Contains(n.runtime.calls(), "stop c1") {
		t.Error("the daemon has stopped the container itself")
	}
}

// The daemon may be connected to another runtime than the kubelet's.
func TestContainerThatTheRuntimeLacksIsNotReportedAsExited(t *testing.T) {
	n := newNodeRunning(t, podWithNewImage())
	delete(n.runtime.containers, "c1")
	n.start()
	n.expectNoExit()
}
