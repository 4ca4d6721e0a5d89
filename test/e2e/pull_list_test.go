package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthclient "github.com/berth-project/berth/pkg/client/clientset/versioned/typed/apps/v1alpha1"
)

func (s *scene) listJobs() berthclient.ImageListPullJobInterface {
	return s.Berth.AppsV1alpha1().ImageListPullJobs(s.namespace)
}

func (s *scene) listJob(name string) *v1alpha1.ImageListPullJob {
	s.Helper()
	return get(s.listJobs().Get(s.ctx, name, metav1.GetOptions{}))(s)
}

func (s *scene) newList(images []string, edits ...jobEdit) {
	s.Helper()
	get(s.listJobs().Create(s.ctx, &v1alpha1.ImageListPullJob{
		ObjectMeta: metav1.ObjectMeta{Name: "list"},
		Spec:       v1alpha1.ImageListPullJobSpec{Images: images, ImagePullJobTemplate: s.jobTemplate(edits...)},
	}, metav1.CreateOptions{}))(s)
}

// awaitList waits for the list's desired, completed and succeeded, and for the images of its jobs.
func (s *scene) awaitList(name string, counts [3]int32, images ...string) (status v1alpha1.ImageListPullJobStatus) {
	s.Helper()
	s.eventually(func() error {
		list := s.listJob(name)
		var have []string
		for _, child := range get(s.jobs().List(s.ctx, metav1.ListOptions{}))(s).Items {
			if metav1.IsControlledBy(&child, list) {
				have = append(have, child.Spec.Image)
			}
		}
		slices.Sort(have)
		status = list.Status
		got := [3]int32{status.Desired, status.Completed, status.Succeeded}
		reached := status.ObservedGeneration == list.Generation && got == counts && slices.Equal(have, images)
		return expect(reached, "the list has jobs for %v and the status %+v", have, status)
	})
	return status
}

func TestListChildrenAreNotMadeAgainAfterTheirTTL(t *testing.T) {
	f := simulated(t).newFleet(2)
	release := f.hold("web:v2")
	f.newList([]string{"web:v1", "web:v2", "web:typo", "Not Valid"}, ttl(0), always, parallelism("2"))
	status := f.awaitList("list", [3]int32{4, 3, 1}, "web:v2")
	if len(status.FailedImageStatuses) != 2 || status.CompletionTime != nil {
		f.Errorf("the status is %+v", status)
	}
	release()
	f.eventually(func() error {
		left := get(f.kubectl("", "get", "imagelistpulljobs,imagepulljobs", "-o", "name"))(f.scene)
		return expect(left == "", "%s are left", left)
	})
	if creations := f.countRequests()["create imagepulljobs"]; creations != 4 {
		f.Errorf("%d jobs were created for 4 images", creations)
	}
}

func TestListFollowsEdits(t *testing.T) {
	f := simulated(t).newFleet(1)
	patch := func(spec string) (string, error) {
		return f.kubectl("", "patch", "imagelistpulljob/list", "--type=merge", "-p", `{"spec":`+spec+`}`)
	}
	f.newList([]string{"web:v1", "web:v2"}, forever)
	f.awaitList("list", [3]int32{2, 2, 2}, "web:v1", "web:v2")
	get(patch(`{"images":["web:v2","web:typo"]}`))(f.scene)
	f.awaitList("list", [3]int32{2, 2, 1}, "web:typo", "web:v2")

	get(patch(`{"completionPolicy":{"type":"Always"}}`))(f.scene)
	get(f.kubectl("", "wait", "--for=condition=Failed", "--timeout=2m", "imagelistpulljob/list"))(f.scene)
	status := f.awaitList("list", [3]int32{2, 2, 1}, "web:typo", "web:v2")
	failed := meta.FindStatusCondition(status.Conditions, v1alpha1.JobFailed)
	f.must(containsAll(failed.Message, "web:typo", "not found"))
	if output, err := patch(`{"images":["web:v3"]}`); err == nil || !strings.Contains(output, "the job has ended") {
		f.Errorf("an edit of a finished list gave %q", output)
	}
}

func TestBadJobsAndIgnorableEditsAreRefusedByName(t *testing.T) {
	s := simulated(t)
	apply := func(kind, name, spec string) (string, error) {
		const format = "apiVersion: apps.kruise.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}"
		return s.kubectl(fmt.Sprintf(format, kind, name, spec), "apply", "-f", "-")
	}
	const running = `selector: {names: []}, completionPolicy: {type: Never}, `
	get(apply("ImagePullJob", "running", running+`image: "a", pullSecrets: []`))(s)
	spec := get(s.jobs().Update(s.ctx, job{s, "running"}.awaitStored(), metav1.UpdateOptions{}))(s).Spec
	defaultAttempts := *spec.PullPolicy.TimeoutSeconds == 600 && *spec.PullPolicy.BackoffLimit == 3
	if !defaultAttempts || spec.ImagePullPolicy != "IfNotPresent" || spec.Selector.Names == nil {
		s.Errorf("the defaults are %+v", spec)
	}

	for _, c := range []struct{ kind, name, spec, refusal string }{
		{"ImagePullJob", "bad", `parallelism: 1`, "spec.image"},
		{"ImagePullJob", "bad", `image: a, parallelism: "10%"`, "spec.parallelism"},
		{"ImagePullJob", "bad", `image: a, parallelism: -1`, "spec.parallelism"},
		{"ImagePullJob", "bad", `image: a, imagePullPolicy: Never`, "spec.imagePullPolicy"},
		{"ImagePullJob", "bad", `image: a, selector: {names: [a, a]}`, "spec.selector.names"},
		{"ImagePullJob", "bad", `image: a, selector: {names: [a], matchLabels: {a: b}}`, "spec.selector"},
		{"ImagePullJob", "bad", `image: a, selector: {}, podSelector: {}`, "spec.podSelector"},
		{
			"ImagePullJob", "bad", `image: a, completionPolicy: {type: Never, ttlSecondsAfterFinished: 1}`,
			"spec.completionPolicy",
		},
		{"ImagePullJob", "bad", `image: a, completionPolicy: {activeDeadlineSeconds: 599}`, "activeDeadlineSeconds"},
		{"ImagePullJob", "running", running + `image: b`, "spec.image"},
		{"ImagePullJob", "running", running + `image: a, pullSecrets: [s]`, "spec.pullSecrets"},
		{"ImagePullJob", "running", running + `image: a, pullPolicy: {timeoutSeconds: 1}`, "spec.pullPolicy"},
		{"ImagePullJob", "running", running + `image: a, sandboxConfig: {labels: {a: b}}`, "spec.sandboxConfig"},
		{"ImageListPullJob", "bad", `images: []`, "spec.images"},
		{"ImageListPullJob", "bad", `images: [a, a]`, "spec.images"},
		{
			"ImageListPullJob", "bad", `images: [a], completionPolicy: {activeDeadlineSeconds: 1}`,
			"activeDeadlineSeconds",
		},
		{"NodeImage", "bad", `images: {a: {tags: [{tag: "1", pullPolicy: {}}]}}`, "ttlSecondsAfterFinished"},
		{
			"NodeImage", "bad", `images: {a: {tags: [{tag: "1", createdAt: "2024-01-01t00:00:00z", ` +
				`pullPolicy: {ttlSecondsAfterFinished: 1}}]}}`,
			"createdAt",
		},
	} {
		output, err := apply(c.kind, c.name, c.spec)
		if err == nil || !strings.Contains(output, c.refusal) {
			s.Errorf("want a refusal that names %s, got %q for %s", c.refusal, output, c.spec)
		}
	}
}

// awaitStored returns the job once the controller has nothing more to write.
func (j job) awaitStored() *v1alpha1.ImagePullJob {
	j.Helper()
	j.awaitCounts([4]int32{}, "no progress")
	return j.object()
}
