package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/registry"
)

// unique pushes content that no other test has.
func (s *scene) unique(tag string) string {
	s.Helper()
	return s.push(tag, s.namespace+tag)
}

func (s *scene) repository() *registry.Repository { return s.Registry.Repository(s.namespace) }

func (s *scene) awaitPulls(tag string, count int) {
	s.Helper()
	s.eventually(func() error {
		return expect(s.repository().Pulls(tag) >= count, "pull %d of %s has not begun", count, tag)
	})
}

// Every test image is built from scratch and lives in a registry with a port.
func TestEveryFormOfReferenceIsPulled(t *testing.T) {
	s := onRealNode(t)
	repository := s.Registry.Image(s.namespace)
	s.unique("latest")
	get(s.Registry.Push(s.ctx, "library/"+s.namespace+":short", s.namespace))(s)
	var jobs []job
	images := []string{
		s.unique("tag"),
		repository,
		s.namespace + ":short",
		repository + "@" + s.Registry.Digest(s.unique("digest")),
		repository + ":moved@" + s.Registry.Digest(s.unique("both")),
	}
	for i, image := range images {
		jobs = append(jobs, s.newJob(fmt.Sprint("job-", i), image))
	}
	for i, j := range jobs {
		status := j.awaitEnd(v1alpha1.JobComplete)
		if status.Message != "job has completed" || status.Succeeded != 1 || s.idOnNode(images[i]) == "" {
			s.Errorf("%s is not on the node: %+v", images[i], status)
		}
	}
	get(s.kubectl("", "wait", "--for=condition=Complete",
		"imagepulljobs.v1alpha1.apps.kruise.io/job-0", "imagepulljobs.v1beta1.apps.kruise.io/job-1"))(s)
	s.must(containsAll(get(cluster.Get(s.ctx, sharedDaemon.URL+"/metrics"))(s),
		`berth_image_pulls_total{result="succeeded"}`,
		"berth_image_pull_duration_seconds_count",
		"berth_image_pulls_waiting",
		"berth_runtime_up 1"))
}

func TestOnlyAlwaysPicksUpAMovedTag(t *testing.T) {
	s := onRealNode(t)
	image := s.unique("moving")
	first := s.newJob("first", image, ttl(0))
	first.awaitGone()
	before := s.idOnNode(image)
	s.push("moving", s.namespace+" moved")
	s.newJob("cached", image).awaitEnd(v1alpha1.JobComplete)
	if before == "" || s.idOnNode(image) != before || s.repository().Pulls("moving") != 1 {
		s.Error("IfNotPresent asked the registry")
	}
	s.newJob("always", image, always).awaitEnd(v1alpha1.JobComplete)
	if s.idOnNode(image) == before {
		s.Error("Always kept the old content")
	}
}

func TestMissingTagFailsAtOnce(t *testing.T) {
	s := onRealNode(t)
	s.unique("exists")
	typo := s.newJob("typo", s.Registry.Image(s.namespace+":typo"), attempts(600, 100))
	status := typo.awaitEnd(v1alpha1.JobFailed, "not found")
	saysNotFound := fmt.Sprint(status.FailedNodes) == "[node-1]" && status.Errors[0].Reason == v1alpha1.PullNotFound
	if !saysNotFound || s.repository().Pulls("typo") != 1 {
		s.Errorf("after %d pulls the status is %+v", s.repository().Pulls("typo"), status)
	}
	s.awaitEvent("PullImageFailed", ":typo", cluster.RealNodeName)
}

func TestTimeoutsAndDeadlines(t *testing.T) {
	s := onRealNode(t)
	s.Cleanup(s.repository().Hold())
	slow := s.newJob("slow", s.unique("a"), attempts(1, 1))
	late := s.newJob("late", s.unique("b"), attempts(2, 100), func(t *v1alpha1.ImagePullJobTemplate) {
		t.CompletionPolicy.ActiveDeadlineSeconds = new(int64(3))
	})
	if status := slow.awaitEnd(v1alpha1.JobFailed, "is canceled"); status.Errors[0].Reason != v1alpha1.PullTimedOut {
		s.Errorf("the status is %+v", status)
	}
	if status := late.awaitEnd(v1alpha1.JobFailed, "activeDeadlineSeconds"); status.Failed != 1 || status.Active != 0 {
		s.Errorf("the status is %+v", status)
	}
}

func (s *scene) secretCopies() (copies []corev1.Secret) {
	s.Helper()
	all := get(s.Kube.CoreV1().Secrets(v1alpha1.DefaultDaemonNamespace).List(s.ctx, metav1.ListOptions{}))(s)
	for _, secret := range all.Items {
		if strings.HasPrefix(secret.Annotations["imagepulljobs.kruise.io/source-key"], s.namespace+"/") {
			copies = append(copies, secret)
		}
	}
	return copies
}

// awaitCopy waits for the namespace's one copy to list these jobs and hold this password. No jobs means no copy.
func (s *scene) awaitCopy(password string, jobs ...string) {
	s.Helper()
	s.eventually(func() error {
		copies := s.secretCopies()
		if len(copies) != min(len(jobs), 1) || len(copies) == 0 {
			return expect(len(copies) == len(jobs), "there are %d copies", len(copies))
		}
		c := copies[0]
		want := s.namespace + "/" + strings.Join(jobs, ","+s.namespace+"/")
		listsJobs := c.Annotations["imagepulljobs.kruise.io/references"] == want
		hasPassword := strings.Contains(string(c.Data[corev1.DockerConfigJsonKey]), password)
		hasNothingElse := len(c.Data) == 1 && len(c.Labels) == 0
		return expect(listsJobs && hasPassword && hasNothingElse, "the copy is %+v", c)
	})
}

func TestPullSecretsAreCopiedSharedRotatedAndRemoved(t *testing.T) {
	s := onRealNode(t)
	s.repository().Protect("second-password")
	opaque := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "opaque"}}
	get(s.Kube.CoreV1().Secrets(s.namespace).Create(s.ctx, opaque, metav1.CreateOptions{}))(s)
	keeper := s.newJob("keeper", s.unique("a"), forever, secrets("login", "opaque"), attempts(60, 100))
	keeper.awaitCounts([4]int32{1, 1, 0, 0}, `"login" is not found`, `"opaque" has type Opaque`)

	s.login("login", "first-password")
	retrying := s.newJob("retrying", s.unique("b"), secrets("login"), attempts(60, 100))
	s.awaitCopy("first-password", "keeper", "retrying")
	s.newJob("wrong", s.unique("c"), secrets("login"), attempts(60, 0)).awaitEnd(v1alpha1.JobFailed, "401")
	s.login("login", "second-password")
	retrying.awaitEnd(v1alpha1.JobComplete)
	// The pull that began without the Secret gets it too.
	keeper.awaitCounts([4]int32{1, 0, 1, 0})
	s.awaitCopy("second-password", "keeper")

	// The same image name, on the same node, with no right to the credentials.
	status := s.newJob("stranger", s.unique("d"), attempts(60, 0)).awaitEnd(v1alpha1.JobFailed)
	if status.Errors[0].Reason != v1alpha1.PullDenied {
		s.Errorf("the status is %+v", status)
	}
	keeper.delete()
	s.awaitCopy("")
	s.eventually(func() error {
		return expect(len(retrying.object().Finalizers) == 0, "a finished job keeps its finalizer")
	})

	objects := get(s.kubectl("", "get", "imagepulljobs,nodeimages,events", "--all-namespaces", "-o", "yaml"))(s)
	everything := objects + sharedDaemon.Log() + sharedController.Log()
	if strings.Contains(everything, "first-password") || strings.Contains(everything, "second-password") {
		s.Error("a password shows in a status, an event or a log")
	}
}

func TestCredentialProviderPlugin(t *testing.T) {
	s := onRealNode(t)
	s.Registry.Repository("by-plugin").Protect("from-plugin")
	image := get(s.Registry.Push(s.ctx, "by-plugin:"+s.namespace, s.namespace))(s)
	s.newJob("job", image, attempts(60, 0)).awaitEnd(v1alpha1.JobComplete)
}

func TestCollectedImageIsPulledAgain(t *testing.T) {
	s := onRealNode(t)
	image := s.unique("kept")
	s.newJob("keeper", image, forever).awaitCounts([4]int32{1, 0, 1, 0}, "job is running, progress 100.0%")
	removal := &runtimeapi.RemoveImageRequest{Image: &runtimeapi.ImageSpec{Image: image}}
	get(s.containerd().RemoveImage(s.ctx, removal))(s)
	s.eventually(func() error { return expect(s.idOnNode(image) != "", "the image is not back") })
}

// Not parallel, because it kills what the other tests share.
func TestKillingAnythingMidPullLosesAndRepeatsNothing(t *testing.T) {
	s := newScene(t, shared, true)
	verify := s.holdPromises()
	s.newJob("done", s.unique("done"), always, forever).awaitCounts([4]int32{1, 0, 1, 0})
	release := s.repository().Hold()
	defer release()
	// It has one attempt, so none of the deaths may count as one.
	running := s.newJob("running", s.unique("running"), attempts(600, 0))
	s.awaitPulls("running", 1)

	sharedDaemon.Kill()
	proxy := s.proxy(cluster.Daemon, s.Address())
	daemon := get(s.StartDaemon(s.ctx, "--kubeconfig="+proxy.Kubeconfig))(s)
	defer func() {
		daemon.Kill()
		s.must(startSharedDaemon(s.ctx))
	}()
	s.awaitPulls("running", 2)
	proxy.CutWatches(true)

	s.Process("containerd").Kill()
	s.eventually(func() error {
		daemon := s.nodeImage(cluster.RealNodeName).Status.Daemon
		return cmp.Or(
			expect(!daemon.CanPull, "the daemon says that it can pull"),
			containsAll(daemon.Message, cluster.RuntimeSocket),
		)
	})
	s.must(s.StartRuntime(s.ctx))
	s.awaitPulls("running", 3)

	sharedController.Kill()
	s.must(startSharedController(s.ctx, "--leader-elect=false"))
	release()
	running.awaitEnd(v1alpha1.JobComplete)
	if done, running := s.repository().Pulls("done"), s.repository().Pulls("running"); done != 1 || running != 3 {
		s.Errorf("the registry saw %d and %d pulls, want 1 and 3", done, running)
	}
	verify()
}
