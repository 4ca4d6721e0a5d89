package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/observe"
	"github.com/berth-project/berth/test/simnode"
)

// patience only bounds how long a failure takes to show.
const patience = 2 * time.Minute

// scene is one test's namespace.
type scene struct {
	*testing.T
	*cluster.Cluster
	ctx       context.Context
	namespace string
	real      bool
	// firstFailure is repeated after a failed test's objects, which may be hundreds of lines.
	firstFailure *atomic.Pointer[string]
}

var scenes atomic.Int32

func newScene(t *testing.T, c *cluster.Cluster, real bool) *scene {
	t.Helper()
	if real && c.Sandbox.NoRealNode != "" {
		t.Skip("no real node:", c.Sandbox.NoRealNode)
	}
	s := &scene{T: t, Cluster: c, ctx: t.Context(), namespace: fmt.Sprintf("test-%03d", scenes.Add(1)), real: real}
	s.firstFailure = &atomic.Pointer[string]{}
	s.must(c.CreateNamespace(s.ctx, s.namespace))
	t.Cleanup(s.cleanUp)
	return s
}

// cleanUp logs a failed test's objects, and removes what would keep the shared cluster busy.
func (s *scene) cleanUp() {
	ctx := context.WithoutCancel(s.ctx)
	if s.Failed() {
		for _, kinds := range []string{"clone,imagepulljobs,imagelistpulljobs", "rolloutstates", "all,events"} {
			state, _ := s.Kubectl(ctx, "", "get", "-n", s.namespace, kinds, "-o", "wide")
			s.Log(state)
		}
	}
	if failure := s.firstFailure.Load(); failure != nil {
		s.Log("the first failure was:", *failure)
	}
	if s.Cluster == shared {
		s.must(shared.Simulated.Set(ctx, s.namespace, simnode.Behaviour{}))
		s.must(s.listJobs().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		s.must(s.jobs().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		s.must(s.sets().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		for _, kind := range workloadKinds {
			s.must(s.workloads(kind).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
	}
}

// simulated and onRealNode start a parallel test on the shared cluster.
func simulated(t *testing.T) *scene {
	t.Parallel()
	return newScene(t, shared, false)
}

func onRealNode(t *testing.T) *scene {
	t.Parallel()
	return newScene(t, shared, true)
}

// onBoth runs a test on the real node and on simulated ones.
func onBoth(t *testing.T, test func(*scene)) {
	t.Parallel()
	t.Run("real", func(t *testing.T) { test(onRealNode(t)) })
	t.Run("simulated", func(t *testing.T) { test(simulated(t)) })
}

// ownCluster starts a control plane for a test that needs to decide which controllers run.
func ownCluster(t *testing.T, options cluster.Options) *scene {
	t.Helper()
	c, err := cluster.Start(t.Context(), shared.Sandbox, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	s := newScene(t, c, false)
	s.must(c.PushExampleImages(s.ctx))
	return s
}

func (s *scene) Error(args ...any) {
	s.Helper()
	failure := fmt.Sprint(args...)
	s.firstFailure.CompareAndSwap(nil, &failure)
	s.T.Error(failure)
}

func (s *scene) Errorf(format string, args ...any) {
	s.Helper()
	s.Error(fmt.Sprintf(format, args...))
}

func (s *scene) Fatal(args ...any) {
	s.Helper()
	s.Error(args...)
	s.FailNow()
}

func (s *scene) Fatalf(format string, args ...any) {
	s.Helper()
	s.Fatal(fmt.Sprintf(format, args...))
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// get unwraps a result: get(f())(s).
func get[T any](value T, err error) func(*scene) T {
	return func(s *scene) T {
		s.Helper()
		s.must(err)
		return value
	}
}

// eventually waits until check has nothing to complain of.
func (s *scene) eventually(check func() error) {
	s.Helper()
	var complaint error
	passes := func(context.Context) (bool, error) {
		complaint = check()
		return complaint == nil, nil
	}
	err := wait.PollUntilContextTimeout(s.ctx, 100*time.Millisecond, patience, true, passes)
	if err != nil {
		s.Fatalf("gave up waiting: %v", complaint)
	}
}

func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func containsAll(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q lacks %q", text, part)
		}
	}
	return nil
}

func (s *scene) kubectl(stdin string, args ...string) (string, error) {
	return s.Kubectl(s.ctx, stdin, append([]string{"--namespace", s.namespace}, args...)...)
}

// mergePatch edits an object, named as in imagepulljob/warm.
func (s *scene) mergePatch(object, patch string, flags ...string) {
	s.Helper()
	get(s.kubectl("", append([]string{"patch", object, "--type=merge", "-p", patch}, flags...)...))(s)
}

// push stores an image in a repository of this test's own.
func (s *scene) push(tag, version string) string {
	s.Helper()
	return get(s.Registry.Push(s.ctx, s.namespace+":"+tag, version))(s)
}

func (s *scene) podClient() corev1client.PodInterface { return s.Kube.CoreV1().Pods(s.namespace) }

func (s *scene) claimClient() corev1client.PersistentVolumeClaimInterface {
	return s.Kube.CoreV1().PersistentVolumeClaims(s.namespace)
}

// pods returns the pods that are not terminating, by name.
func (s *scene) pods() []corev1.Pod {
	s.Helper()
	list := get(s.podClient().List(s.ctx, metav1.ListOptions{}))(s)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (s *scene) pod(name string) *corev1.Pod {
	s.Helper()
	return get(s.podClient().Get(s.ctx, name, metav1.GetOptions{}))(s)
}

func (s *scene) everyPod(matches func(*corev1.Pod) bool) bool {
	s.Helper()
	return !slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool { return !matches(&pod) })
}

// awaitPod returns a pod that matches.
func (s *scene) awaitPod(what string, matches func(*corev1.Pod) bool) (found *corev1.Pod) {
	s.Helper()
	s.eventually(func() error {
		for _, pod := range s.pods() {
			if matches(&pod) {
				found = &pod
				return nil
			}
		}
		return fmt.Errorf("no pod %s", what)
	})
	return found
}

// markPod sets a pod's labels or annotations; nil removes one.
func (s *scene) markPod(name, field string, entries map[string]*string) {
	s.Helper()
	patch := get(json.Marshal(map[string]map[string]map[string]*string{"metadata": {field: entries}}))(s)
	get(s.podClient().Patch(s.ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}))(s)
}

func uids(pods []corev1.Pod) (uids []types.UID) {
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	return uids
}

func (s *scene) expectSamePods(before []corev1.Pod) {
	s.Helper()
	if after := s.pods(); !slices.Equal(uids(before), uids(after)) {
		s.Fatalf("the pods changed from %v to %v", uids(before), uids(after))
	}
}

func (s *scene) expectRestarts(want int32) {
	s.Helper()
	for _, pod := range s.pods() {
		if got := pod.Status.ContainerStatuses[0].RestartCount; got != want {
			s.Errorf("pod %s restarted %d times, want %d", pod.Name, got, want)
		}
	}
}

// runs reports whether the container has the image's content, whatever name it was pulled by.
func (s *scene) runs(status corev1.ContainerStatus, image string) bool {
	return strings.HasSuffix(status.ImageID, s.Registry.Digest(image))
}

// expectRunning checks what every pod's first container really runs.
func (s *scene) expectRunning(image, version string) {
	s.Helper()
	for _, pod := range s.pods() {
		if status := pod.Status.ContainerStatuses[0]; !s.runs(status, image) {
			s.Errorf("pod %s runs %s, not %s", pod.Name, status.ImageID, image)
		}
		if s.real {
			if answer := get(cluster.Get(s.ctx, "http://"+pod.Status.PodIP+":8080/"))(s); answer != version {
				s.Errorf("pod %s answers %q, want %q", pod.Name, answer, version)
			}
		}
	}
}

// holdBudgets returns a function that fails the test unless, since this call, so many
// pods always served, no more ran, and none was restarted while it served.
func (s *scene) holdBudgets(fewestServing, mostRunning int) func() observe.Extremes {
	s.Helper()
	watch := get(observe.Pods(s.ctx, s.Kube, s.namespace, nil))(s)
	return func() observe.Extremes {
		s.Helper()
		seen := get(watch.Stop())(s)
		if seen.FewestServing < fewestServing || seen.MostRunning > mostRunning || len(seen.RestartedInService) > 0 {
			s.Errorf("want at least %d serving and at most %d running, saw %+v", fewestServing, mostRunning, seen)
		}
		return seen
	}
}

func (s *scene) awaitEvent(reason string, parts ...string) {
	s.Helper()
	ofReason := metav1.ListOptions{FieldSelector: "reason=" + reason}
	s.eventually(func() error {
		complaint := fmt.Errorf("no event %s", reason)
		for _, event := range get(s.Kube.CoreV1().Events(s.namespace).List(s.ctx, ofReason))(s).Items {
			complaint = containsAll(event.Message, parts...)
			if complaint == nil {
				break
			}
		}
		return complaint
	})
}

func (s *scene) behave(behaviour simnode.Behaviour) {
	s.Helper()
	s.must(s.Simulated.Set(s.ctx, s.namespace, behaviour))
}

// awaitMetrics waits until the shared controller serves all of the series, each given with its value.
func (s *scene) awaitMetrics(series ...string) {
	s.Helper()
	s.eventually(func() error {
		served := strings.Split(get(cluster.Get(s.ctx, sharedController.URL+"/metrics"))(s), "\n")
		isServed := func(line string) bool { return slices.Contains(served, line) }
		missing := slices.DeleteFunc(slices.Clone(series), isServed)
		return expect(len(missing) == 0, "the metrics lack %v", missing)
	})
}
