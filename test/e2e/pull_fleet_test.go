package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
	"github.com/berth-project/berth/pkg/controller"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

func TestParallelismBoundsThePullsAndCanBeEdited(t *testing.T) {
	f := simulated(t).newFleet(9)
	release := f.hold("web:v1")
	j := f.newJob("job", "web:v1", parallelism("0"))
	j.awaitCounts([4]int32{9, 0, 0, 0}, "paused")
	f.mergePatch("imagepulljob/job", `{"spec":{"parallelism":"3"}}`)
	j.awaitCounts([4]int32{9, 3, 0, 0}, "job is running, progress 0.0%")
	f.awaitPulling(3)
	release()
	j.awaitEnd(v1alpha1.JobComplete)
	if _, most, pulls := f.counts(); most != 3 || pulls != 9 {
		f.Errorf("%d pulls ran, %d at once", pulls, most)
	}

	j.delete()
	f.eventually(func() error {
		nodeImage := f.nodeImage(f.nodes[0])
		entries := len(nodeImage.Spec.Images) + len(nodeImage.Status.ImageStatuses)
		return expect(entries == 0, "the NodeImage is %+v", nodeImage)
	})
}

func TestUnavailableNodesHoldNoSlot(t *testing.T) {
	f := simulated(t).newFleet(4)
	f.setCondition(f.nodes[0], corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown})
	f.setCondition(f.nodes[1], corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue})
	f.stops[f.nodes[2]]()
	j := f.newJob("job", "web:v1", parallelism("0"))
	j.awaitCounts([4]int32{4, 0, 0, 0},
		f.nodes[0]+": the node is NotReady",
		f.nodes[1]+": the node is under DiskPressure")
	f.mergePatch("imagepulljob/job", `{"spec":{"parallelism":1}}`)
	j.awaitCounts([4]int32{4, 0, 1, 0}, f.nodes[2]+": the daemon has not acknowledged")

	f.setCondition(f.nodes[0], corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue})
	f.setCondition(f.nodes[1], corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse})
	f.startDaemon(f.nodes[2])
	j.awaitEnd(v1alpha1.JobComplete)
}

func TestJobsThatChooseNothingSaySo(t *testing.T) {
	s := simulated(t)
	s.newJob("labels", "web:v1").awaitEnd(v1alpha1.JobComplete, "no node matches")
	s.newJob("names", "web:v1", onNodes("no-such-node")).awaitEnd(v1alpha1.JobComplete, "no-such-node")
	s.newJob("malformed", "Web::1", forever).awaitEnd(v1alpha1.JobFailed, `"Web::1"`)
}

func TestManyJobsOnTheSameNodesFinish(t *testing.T) {
	f := simulated(t).newFleet(4)
	var jobs []job
	for i := range 12 {
		image := f.push(fmt.Sprint(i/2), "v")
		jobs = append(jobs, f.newJob(fmt.Sprint("job-", i), image, parallelism("2"), attempts(int32(100+i), 3)))
	}
	for _, j := range jobs {
		j.awaitEnd(v1alpha1.JobComplete)
	}
	if _, _, pulls := f.counts(); pulls != 6*4 {
		f.Errorf("%d pulls of 6 images on 4 nodes", pulls)
	}
}

func TestTwoJobsForOneTagKeepTheirOwnTimeouts(t *testing.T) {
	t.Parallel()
	for name, hastyFirst := range map[string]bool{"the hasty one first": true, "the patient one first": false} {
		t.Run(name, func(t *testing.T) {
			f := simulated(t).newFleet(1)
			release := f.hold("web:v1")
			timeouts := map[bool]jobEdit{true: attempts(3, 0), false: attempts(600, 0)}
			jobs := map[bool]job{hastyFirst: f.newJob("first", "web:v1", timeouts[hastyFirst])}
			f.awaitPulling(1)
			jobs[!hastyFirst] = f.newJob("second", "web:v1", timeouts[!hastyFirst])
			jobs[true].awaitEnd(v1alpha1.JobFailed)
			f.awaitPulling(1)
			release()
			jobs[false].awaitEnd(v1alpha1.JobComplete)
			if _, _, pulls := f.counts(); pulls != map[bool]int{true: 2, false: 1}[hastyFirst] {
				f.Errorf("%d pulls began", pulls)
			}
		})
	}
}

func TestNeverJobServesNewNodesAndPods(t *testing.T) {
	f := simulated(t).newFleet(2)
	byLabel := f.newJob("by-label", "web:v2", forever)
	byPod := f.newJob("by-pod", "web:v3", forever, func(t *v1alpha1.ImagePullJobTemplate) {
		t.Selector = nil
		t.PodSelector = &v1alpha1.ImagePullJobPodSelector{
			LabelSelector: metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		}
	})
	byLabel.awaitCounts([4]int32{2, 0, 2, 0})
	byPod.awaitCounts([4]int32{0, 0, 0, 0}, "job is running, no progress", "podSelector")

	joined := f.addNode()
	f.startDaemon(joined)
	byLabel.awaitCounts([4]int32{3, 0, 3, 0})
	f.runningSet(1, func(c *v1alpha1.CloneSet) {
		c.Spec.Template.Spec.NodeName = joined
		c.Spec.Template.Spec.NodeSelector = nil
	})
	byPod.awaitCounts([4]int32{1, 0, 1, 0})
	if !f.runtimes[joined].Has("web:v3") || f.runtimes[f.nodes[0]].Has("web:v3") {
		f.Error("podSelector chose the wrong node")
	}
}

func TestFullNodeFailsAlone(t *testing.T) {
	f := simulated(t).newFleet(2)
	f.stops[f.nodes[0]]()
	full := f.nodeImage(f.nodes[0])
	full.Spec.Images = map[string]v1alpha1.ImageSpec{}
	for i := range 256 {
		full.Spec.Images[fmt.Sprint("image-", i)] = v1alpha1.ImageSpec{Tags: []v1alpha1.ImageTagSpec{{
			Tag:        "1",
			PullPolicy: &v1alpha1.ImageTagPullPolicy{TTLSecondsAfterFinished: new(int32(600))},
		}}}
	}
	get(f.Berth.AppsV1alpha1().NodeImages().Update(f.ctx, full, metav1.UpdateOptions{}))(f.scene)
	status := f.newJob("job", "web:v1").awaitEnd(v1alpha1.JobFailed, f.nodes[0], "limit of 256 images")
	if status.Succeeded != 1 {
		f.Errorf("the status is %+v", status)
	}
}

func TestNodeImagesFollowNodes(t *testing.T) {
	f := simulated(t).newFleet(1)
	node := f.nodes[0]
	nodeImages := f.Berth.AppsV1alpha1().NodeImages()
	exists := func(name string) bool {
		_, err := nodeImages.Get(f.ctx, name, metav1.GetOptions{})
		return !apierrors.IsNotFound(err)
	}
	virtual := f.namespace + "-virtual"
	fake := f.namespace + "-fake"
	f.must(f.Simulated.Add(f.ctx, virtual, map[string]string{"type": "virtual-kubelet", simnode.Label: "no"}))
	get(nodeImages.Create(f.ctx, &v1alpha1.NodeImage{ObjectMeta: metav1.ObjectMeta{
		Name:   fake,
		Labels: map[string]string{v1alpha1.FakeNodeImageLabel: ""},
	}}, metav1.CreateOptions{}))(f.scene)

	// An entry that a user writes is pulled, and expires.
	f.mergePatch("nodeimage/"+node, `{"metadata":{"labels":{"stray":"x"}},
		"spec":{"images":{"web":{"tags":[{"tag":"v1","pullPolicy":{"ttlSecondsAfterFinished":1}}]}}}}`)
	get(f.kubectl("", "label", "node", node, "zone=a"))(f.scene)
	f.eventually(func() error {
		n := f.nodeImage(node)
		pulledAndExpired := f.runtimes[node].Has("web:v1") && len(n.Spec.Images) == 0
		hasNodeLabels := n.Labels["zone"] == "a" && n.Labels["stray"] == ""
		return expect(pulledAndExpired && hasNodeLabels, "the NodeImage is %+v", n)
	})

	f.must(nodeImages.Delete(f.ctx, node, metav1.DeleteOptions{}))
	f.must(f.AwaitDaemon(f.ctx, node))
	f.must(f.Kube.CoreV1().Nodes().Delete(f.ctx, node, metav1.DeleteOptions{}))
	f.eventually(func() error { return expect(!exists(node), "the NodeImage outlives its node") })
	if exists(virtual) || !exists(fake) {
		f.Errorf("the virtual kubelet's exists: %v; the fake one exists: %v", exists(virtual), exists(fake))
	}
}

// gatedBody holds back a watch's events while its gate is locked.
type gatedBody struct {
	io.ReadCloser
	gate *sync.RWMutex
}

func (b gatedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.gate.RLock()
	defer b.gate.RUnlock()
	return n, err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// embedControllers runs them in this process, on unfiltered informers, with a gate on the watch of NodeImages.
func (s *scene) embedControllers(gate *sync.RWMutex) (stop func()) {
	restConfig := rest.CopyConfig(s.Config)
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil && strings.HasSuffix(r.URL.Path, "/nodeimages") && r.URL.Query().Has("watch") {
				response.Body = gatedBody{response.Body, gate}
			}
			return response, err
		})
	})
	client := get(versioned.NewForConfig(restConfig))(s)
	config := controller.Config{
		KubeClient:    s.Kube,
		KubeInformers: informers.NewSharedInformerFactory(s.Kube, 0),
		Client:        client,
		Informers:     externalversions.NewSharedInformerFactory(client, 0),
	}
	controllers := get(controller.New(config))(s)
	ctx, cancel := context.WithCancel(klog.NewContext(s.ctx, logr.Discard()))
	config.KubeInformers.StartWithContext(ctx)
	config.Informers.StartWithContext(ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = controller.Run(ctx, controllers) })
	return func() {
		cancel()
		running.Wait()
	}
}

// One cluster of its own, from its install to the loss of its daemon namespace.
func TestPullingThroughInstallLagAndDowntime(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	s.must(s.Kube.CoreV1().Nodes().Delete(s.ctx, simnode.Name(0), metav1.DeleteOptions{}))
	f := s.newFleet(0)
	for range 5 {
		f.startDaemon(f.addNode())
	}
	everywhere := func(t *v1alpha1.ImagePullJobTemplate) { t.Selector = &v1alpha1.ImagePullJobNodeSelector{} }

	early := s.newJob("early", "web:v1", everywhere, parallelism("2"))
	delayed := get(s.StartController(s.ctx, "--leader-elect=false", "--nodeimage-creation-delay=1h"))(s)
	early.awaitCounts([4]int32{5, 0, 0, 0}, "the NodeImage is not made yet")
	delayed.Kill()
	var gate sync.RWMutex
	stop := s.embedControllers(&gate)
	early.awaitEnd(v1alpha1.JobComplete)

	// The controllers see none of their own requests, however often they plan.
	release := f.hold("web:v2")
	s.login("login", "password")
	gate.Lock()
	lagging := s.newJob("lagging", "web:v2", everywhere, parallelism("2"), secrets("login"))
	lagging.annotate(v1alpha1.HeadStartAnnotation, "0")
	for i := range 5 {
		patch := fmt.Sprintf(`{"spec":{"completionPolicy":{"ttlSecondsAfterFinished":%d}}}`, 600+i)
		s.mergePatch("imagepulljob/lagging", patch)
		lagging.awaitCounts([4]int32{5, 2, 0, 0})
	}
	gate.Unlock()
	f.awaitPulling(2)
	stop()
	asked := slices.DeleteFunc(slices.Clone(f.nodes), func(node string) bool { return s.entry(node, "web:v2") == nil })
	if len(asked) != 2 {
		s.Errorf("%v were asked to pull", asked)
	}

	// With the controller down, one job goes, and another loses its finalizer too.
	s.mergePatch("imagepulljob/lagging", `{"metadata":{"finalizers":null}}`)
	early.delete()
	lagging.delete()
	get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	f.awaitPulling(0)
	release()
	s.awaitCopy("")
	s.eventually(func() error {
		return expect(len(s.nodeImage(f.nodes[0]).Spec.Images) == 0, "the deleted jobs' entries remain")
	})

	stranded := s.newJob("stranded", "web:v1", forever, secrets("login"))
	s.awaitCopy("password", "stranded")
	get(s.kubectl("", "delete", "namespace", v1alpha1.DefaultDaemonNamespace, "--timeout=2m"))(s)
	stranded.delete()
	homeless := s.newJob("homeless", "web:v3", secrets("login"), parallelism("5"))
	homeless.awaitEnd(v1alpha1.JobComplete, `"login" cannot be copied`, v1alpha1.DefaultDaemonNamespace)
	homeless.delete()
}
