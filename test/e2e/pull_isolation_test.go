package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon"
)

func sandboxOf(bytes int) jobEdit {
	return func(t *v1alpha1.ImagePullJobTemplate) {
		t.SandboxConfig = &v1alpha1.SandboxConfig{Annotations: map[string]string{"bulk": strings.Repeat("x", bytes)}}
	}
}

// neighbour is another namespace whose jobs and pods can use the fleet's nodes.
func (f *fleet) neighbour() *scene { return newScene(f.T, f.Cluster, false) }

func TestOversizedSandboxConfigFailsOnlyItsJob(t *testing.T) {
	f := simulated(t).newFleet(1)
	huge := f.newJob("huge", "web:v1", sandboxOf(900_000))
	f.newJob("plain", "web:v2").awaitEnd(v1alpha1.JobComplete)
	huge.awaitEnd(v1alpha1.JobFailed, "spec.sandboxConfig", "limit")

	f.newList([]string{"web:v1", "web:v2"}, sandboxOf(900_000))
	status := f.awaitList("list", [3]int32{})
	f.must(containsAll(status.Conditions[0].Message, "spec.sandboxConfig", "limit"))
}

func TestOneNamespaceCannotFillANodeImage(t *testing.T) {
	f := simulated(t).newFleet(1)
	var images []string
	for i := range 30 {
		images = append(images, fmt.Sprintf("web-%d:missing", i))
	}
	f.newList(images, sandboxOf(30_000))
	f.eventually(func() error {
		list := f.listJob("list")
		return cmp.Or(
			expect(list.Status.CompletionTime != nil, "the list has not ended"),
			containsAll(fmt.Sprint(list.Status.FailedImageStatuses), "namespace "+f.namespace, "limit"),
		)
	})
	f.neighbour().newJob("job", "web:v1", onNodes(f.nodes[0]), sandboxOf(30_000)).awaitEnd(v1alpha1.JobComplete)
}

func TestLargeTemplateAnnotationsStayOutOfNodeImages(t *testing.T) {
	f := simulated(t).newFleet(1)
	web := f.runningSet(1, pullFirst, f.hosts, paused(true), func(c *v1alpha1.CloneSet) {
		c.Spec.Template.Annotations = map[string]string{"bulk": strings.Repeat("x", 200_000), "hint": "for the runtime"}
	})
	web.edit(image("web:v2"))
	job{f.scene, f.awaitJobs(1)[0].Name}.awaitCounts([4]int32{1, 0, 1, 0})
	if passed := f.entry(f.nodes[0], "web:v2").SandboxConfig.Annotations; len(passed) != 1 || passed["hint"] == "" {
		f.Errorf("the runtime got %d annotations, want only the hint", len(passed))
	}
}

func TestHangingPullsDoNotHoldAnotherNamespace(t *testing.T) {
	f := simulated(t).newFleet(1)
	other := f.neighbour()
	other.newJob("warm", "web:v1", onNodes(f.nodes[0])).awaitEnd(v1alpha1.JobComplete)
	var releases []func()
	var hanging []job
	for i := range daemon.DefaultConcurrentPulls {
		image := f.push(fmt.Sprint(i), "v")
		releases = append(releases, f.hold(image))
		hanging = append(hanging, f.newJob(fmt.Sprint("hanging-", i), image, attempts(3600, 0)))
	}
	f.awaitPulling(daemon.DefaultConcurrentPulls)

	// An image that the node has needs no worker, even in the namespace that holds them all.
	f.newJob("present", "web:v1").awaitEnd(v1alpha1.JobComplete)
	other.newJob("absent", "web:v2", onNodes(f.nodes[0])).awaitEnd(v1alpha1.JobComplete)

	// Each has one attempt, so giving way must not have counted as one.
	for i, release := range releases {
		release()
		hanging[i].awaitEnd(v1alpha1.JobComplete)
	}
	if _, most, _ := f.counts(); most > daemon.DefaultConcurrentPulls+1 { // a cancelled call takes a moment to end
		f.Errorf("%d pulls ran at once", most)
	}
}

func TestDeletedPullSecretStopsWorking(t *testing.T) {
	s := onRealNode(t)
	s.repository().Protect("password")
	s.login("login", "password")
	retry := `{"metadata":{"annotations":{"` + v1alpha1.RetryFailedAnnotation + `":"true"}}}`
	first := s.newJob("first", s.Registry.Image(s.namespace+":later"), forever, secrets("login"), attempts(60, 0))
	s.newJob("second", s.unique("now"), forever, secrets("login")).awaitCounts([4]int32{1, 0, 1, 0})
	s.mergePatch("imagepulljob/first", retry)
	s.awaitCopy("password", "first", "second")

	s.must(s.Kube.CoreV1().Secrets(s.namespace).Delete(s.ctx, "login", metav1.DeleteOptions{}))
	s.awaitCopy("")
	s.unique("later")
	first.await(func(status *v1alpha1.ImagePullJobStatus) error {
		return expect(len(status.Errors) == 1 && status.Errors[0].Reason == v1alpha1.PullDenied, "not denied")
	})

	s.login("login", "password")
	first.awaitCounts([4]int32{1, 0, 1, 0})
}

func TestTerminatingNamespaceIsNoErrorForAList(t *testing.T) {
	f := simulated(t).newFleet(1)
	f.newList([]string{"web:v1"}, forever)
	f.awaitList("list", [3]int32{1, 1, 1}, "web:v1")
	// The namespace controller waits some seconds before it removes anything.
	f.must(f.Kube.CoreV1().Namespaces().Delete(f.ctx, f.namespace, metav1.DeleteOptions{}))
	f.eventually(func() error {
		_, err := f.Kube.CoreV1().ConfigMaps(f.namespace).Create(f.ctx,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}}, metav1.CreateOptions{})
		return expect(err != nil, "the namespace still takes objects")
	})
	f.must(f.jobs().DeleteCollection(f.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	f.eventually(func() error {
		lists := get(f.listJobs().List(f.ctx, metav1.ListOptions{}))(f.scene)
		return expect(len(lists.Items) == 0, "the list is still there")
	})
	for line := range strings.Lines(sharedController.Log()) {
		if strings.Contains(line, "Sync failed") && strings.Contains(line, f.namespace+"/list") {
			f.Fatalf("the controller logged %s", line)
		}
	}
}
