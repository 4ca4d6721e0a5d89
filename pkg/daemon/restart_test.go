package daemon

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// restartingPod has an update under way that asks for its container "app", the instance c1, to be stopped.
// Its other container is to run on.
func restartingPod(preStop *corev1.LifecycleHandler) *corev1.Pod {
	const state = `{"revision":"new","lastContainerStatuses":{"app":{"containerID":"fake://c1","stop":true}}}`
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   "team",
			Name:        "web",
			UID:         "web-uid",
			Labels:      map[string]string{v1alpha1.RestartingLabel: "true"},
			Annotations: map[string]string{v1alpha1.InPlaceUpdateStateAnnotation: state},
		},
		Spec: corev1.PodSpec{
			NodeName:                      nodeName,
			TerminationGracePeriodSeconds: new(int64(3600)),
			Containers: []corev1.Container{
				{Name: "app", Lifecycle: &corev1.Lifecycle{PreStop: preStop}},
				{Name: "proxy"},
			},
		},
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: v1alpha1.InPlaceUpdateReady, Status: corev1.ConditionFalse}},
			ContainerStatuses: []corev1.ContainerStatus{
				{Name: "app", ContainerID: "fake://c1", State: running},
				{Name: "proxy", ContainerID: "fake://c2", State: running},
			},
		},
	}
}

func execHook(command string) *corev1.LifecycleHandler {
	return &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{command}}}
}

func newNodeRunning(t *testing.T, pod *corev1.Pod) *node {
	n := newNode(t, pod)
	n.config.RestartContainers = true
	n.runtime.containers = map[string]string{"c1": string(pod.UID), "c2": string(pod.UID)}
	return n
}

// wantContainerCalls waits until the daemon is done with the instance c1, and compares what it asked of the runtime.
func (n *node) wantContainerCalls(want ...string) {
	n.Helper()
	n.eventually("the daemon is done with c1", func() bool {
		begun := len(n.runtime.calls()) > 0
		_, busy := n.daemon.restarter.stopping.Load("fake://c1")
		return begun && !busy
	})
	if got := n.runtime.calls(); !slices.Equal(got, want) {
		n.Errorf("the runtime got %q, want %q", got, want)
	}
}

func (n *node) stopTimeout() (seconds int64) {
	n.runtime.locked(func() { seconds = n.runtime.stopTimeout })
	return seconds
}

func TestStopsOnlyTheNamedContainerWithThePodsGracePeriod(t *testing.T) {
	n := newNodeRunning(t, restartingPod(nil))
	n.start()

	n.wantContainerCalls("status c1", "stop c1")
	if seconds := n.stopTimeout(); seconds < 3500 || seconds > 3600 {
		t.Errorf("the container got %d seconds of the pod's 3600", seconds)
	}
	n.waitForEvent("Killing")
}

func TestContainerOfAnotherPodIsNotStopped(t *testing.T) {
	n := newNodeRunning(t, restartingPod(nil))
	n.runtime.containers["c1"] = "another-uid"
	n.start()

	n.wantContainerCalls("status c1")
}

func TestPreStopHookRunsBeforeTheStop(t *testing.T) {
	n := newNodeRunning(t, restartingPod(execHook("drain")))
	n.start()

	n.wantContainerCalls("status c1", "exec c1 drain", "stop c1")
}

func TestFailedPreStopHookDoesNotPreventTheStop(t *testing.T) {
	n := newNodeRunning(t, restartingPod(execHook("drain")))
	n.runtime.execExitCode = 1
	n.start()

	n.wantContainerCalls("status c1", "exec c1 drain", "stop c1")
	n.waitForEvent("FailedPreStopHook")
}

func TestHookThatTakesTheWholeGracePeriodLeavesTwoSeconds(t *testing.T) {
	pod := restartingPod(&corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 3600}})
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	n := newNodeRunning(t, pod)
	n.start()

	n.wantContainerCalls("status c1", "stop c1")
	if seconds := n.stopTimeout(); seconds != 2 {
		t.Errorf("the container got %d seconds", seconds)
	}
}

func TestHTTPHookGoesToThePodsNamedPort(t *testing.T) {
	requests := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		requests <- request.Host + request.URL.Path
	}))
	defer server.Close()
	address := server.Listener.Addr().(*net.TCPAddr)
	pod := restartingPod(&corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{
		Port:        intstr.FromString("admin"),
		Path:        "drain",
		HTTPHeaders: []corev1.HTTPHeader{{Name: "Host", Value: "web.example"}},
	}})
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "admin", ContainerPort: int32(address.Port)}}
	pod.Status.PodIP = address.IP.String()
	n := newNodeRunning(t, pod)
	n.start()

	n.wantContainerCalls("status c1", "stop c1")
	if len(requests) != 1 {
		t.Fatalf("the pod got %d requests", len(requests))
	}
	if got := <-requests; got != "web.example/drain" {
		t.Errorf("the pod got a request for %s", got)
	}
}

func TestFailedStopIsReportedAndRetried(t *testing.T) {
	n := newNodeRunning(t, restartingPod(nil))
	n.runtime.failedStops = 1
	n.start()

	n.wantContainerCalls("status c1", "stop c1", "status c1", "stop c1")
	n.waitForEvent("FailedStopContainer")
}
