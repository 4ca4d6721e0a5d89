package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
)

const (
	nodeName = "node-1"
	appName  = "registry.example/app"
)

// node is a daemon with a fake runtime and a fake API server. A socket keeps a simulated clock
// from advancing, so these tests run in real time and wait for conditions.
type node struct {
	*testing.T
	runtime *fakeRuntime
	kube    *kubefake.Clientset
	berth   *fake.Clientset
	config  Config
	daemon  *Daemon
}

// newNode makes the test parallel.
func newNode(t *testing.T, objects ...runtime.Object) *node {
	t.Parallel()
	nodeImage := &v1alpha1.NodeImage{ObjectMeta: metav1.ObjectMeta{Name: nodeName, UID: "uid"}}
	n := &node{
		T:       t,
		runtime: newFakeRuntime(t),
		kube:    kubefake.NewClientset(objects...),
		berth:   fake.NewSimpleClientset(nodeImage),
	}
	n.config = Config{
		KubeClient:      n.kube.CoreV1(),
		Client:          n.berth,
		NodeName:        nodeName,
		RuntimeEndpoint: "unix://" + n.runtime.socket,
	}
	n.kube.PrependWatchReactor("pods", refuseStreamingLists)
	n.berth.PrependReactor("patch", "*", oneAtATime(clienttesting.ObjectReaction(n.berth.Tracker())))
	return n
}

// refuseStreamingLists makes an informer list. The fake would never send the end of a streamed list.
func refuseStreamingLists(action clienttesting.Action) (handled bool, _ watch.Interface, _ error) {
	if action.(clienttesting.WatchActionImpl).ListOptions.SendInitialEvents == nil {
		return false, nil, nil
	}
	return true, nil, errors.New("streaming lists are not served")
}

// oneAtATime keeps concurrent patches, which the fake makes as a read and a write, from undoing each other.
func oneAtATime(react clienttesting.ReactionFunc) clienttesting.ReactionFunc {
	var mu sync.Mutex
	return func(action clienttesting.Action) (bool, runtime.Object, error) {
		mu.Lock()
		defer mu.Unlock()
		return react(action)
	}
}

func (n *node) start() {
	n.runtime.listen(n.T)
	n.startDaemon()
}

func (n *node) startDaemon() {
	var err error
	n.daemon, err = New(n.config)
	if err != nil {
		n.Fatal(err)
	}
	ctx := klog.NewContext(n.Context(), logr.Discard())
	ended := make(chan error, 1)
	go func() { ended <- n.daemon.Run(ctx) }()
	n.Cleanup(func() {
		if err := <-ended; err != nil {
			n.Errorf("the daemon ended with: %v", err)
		}
	})
}

func (n *node) eventually(what string, holds func() bool) {
	n.Helper()
	check := func(context.Context) (bool, error) { return holds(), nil }
	if err := wait.PollUntilContextTimeout(n.Context(), 10*time.Millisecond, time.Minute, true, check); err != nil {
		n.Fatalf("waiting until %s: %v; the status is %+v", what, err, n.status())
	}
}

func (n *node) set(path string, value any) {
	patch := jsonpatch.Named(nodeName).Add(path, value)
	if _, err := jsonpatch.Send(n.Context(), n.berth.AppsV1alpha1().NodeImages(), patch); err != nil {
		n.Fatal(err)
	}
}

// ask replaces the NodeImage's spec by these entries.
func (n *node) ask(entries ...entry) {
	var tags []v1alpha1.ImageTagSpec
	for _, e := range entries {
		tags = append(tags, v1alpha1.ImageTagSpec(e))
	}
	n.set("/spec", v1alpha1.NodeImageSpec{Images: map[string]v1alpha1.ImageSpec{appName: {Tags: tags}}})
}

func (n *node) status() v1alpha1.NodeImageStatus {
	nodeImage, err := n.berth.AppsV1alpha1().NodeImages().Get(n.Context(), nodeName, metav1.GetOptions{})
	if err != nil {
		n.Fatal(err)
	}
	return nodeImage.Status
}

// answer returns the stored status of an entry in its version; empty if there is none.
func (n *node) answer(e entry) v1alpha1.ImageTagStatus {
	for _, answer := range n.status().ImageStatuses[appName].Tags {
		if answer.Tag == e.Tag && answer.Version == e.Version {
			return answer
		}
	}
	return v1alpha1.ImageTagStatus{}
}

// result waits for an entry's final answer.
func (n *node) result(e entry) v1alpha1.ImageTagStatus {
	n.Helper()
	n.eventually("the pull of "+e.Tag+" ends", func() bool { return n.answer(e).CompletionTime != nil })
	return n.answer(e)
}

func (n *node) wantSuccess(e entry) {
	n.Helper()
	if result := n.result(e); result.Phase != v1alpha1.ImagePhaseSucceeded {
		n.Fatalf("the pull of %s ended with %+v", e.Tag, result.PullResult)
	}
}

func (n *node) wantFailure(e entry, reason v1alpha1.PullFailureReason, message string) {
	n.Helper()
	result := n.result(e)
	if result.Phase != v1alpha1.ImagePhaseFailed || result.Reason != reason || result.Message != message {
		n.Errorf("the pull of %s is %s with %s: %q\nwant Failed with %s: %q",
			e.Tag, result.Phase, result.Reason, result.Message, reason, message)
	}
}

func (n *node) wantPulls(count int) {
	n.Helper()
	if pulls := n.runtime.pullRequests(); len(pulls) != count {
		n.Fatalf("the runtime was asked for %d pulls, want %d: %v", len(pulls), count, pulls)
	}
}

func (n *node) waitForPulls(count int) {
	n.Helper()
	n.eventually(fmt.Sprintf("%d pulls begin", count), func() bool { return len(n.runtime.pullRequests()) >= count })
}

func (n *node) waitForEvent(reason string) {
	n.Helper()
	n.eventually("there is an event "+reason, func() bool {
		return slices.ContainsFunc(n.kube.Actions(), func(action clienttesting.Action) bool {
			creation, isWrite := action.(clienttesting.CreateAction)
			if !isWrite {
				return false
			}
			event, isEvent := creation.GetObject().(*corev1.Event)
			return isEvent && event.Reason == reason
		})
	})
}

// entry builds a NodeImage's entry for a tag of appName.
type entry v1alpha1.ImageTagSpec

// tag is an entry that always pulls, and has a single attempt.
func tag(name string) entry {
	policy := &v1alpha1.ImageTagPullPolicy{PullPolicy: v1alpha1.PullPolicy{BackoffLimit: new(int32(0))}}
	return entry{Tag: name, PullPolicy: policy}
}

func (e entry) retries(count int32) entry {
	e.PullPolicy.BackoffLimit = &count
	return e
}

func (e entry) timeoutSeconds(seconds int32) entry {
	e.PullPolicy.TimeoutSeconds = &seconds
	return e
}

func (e entry) activeDeadlineSeconds(seconds int64) entry {
	e.PullPolicy.ActiveDeadlineSeconds = &seconds
	return e
}

func (e entry) ifNotPresent() entry {
	e.ImagePullPolicy = corev1.PullIfNotPresent
	return e
}

func (e entry) version(version int64) entry {
	e.Version = version
	return e
}

func (e entry) with(secrets ...*corev1.Secret) entry {
	for _, secret := range secrets {
		e.PullSecrets = append(e.PullSecrets, v1alpha1.ReferenceObject{Namespace: secret.Namespace, Name: secret.Name})
	}
	return e
}

// loginOf is a pull secret in the daemon's namespace. Its password is <user>-password.
func loginOf(user string) *corev1.Secret {
	config := fmt.Sprintf(`{"auths":{"registry.example":{"username":%q,"password":%q}}}`, user, user+"-password")
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.DefaultDaemonNamespace, Name: user},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: []byte(config)},
	}
}
