package imagepulljob

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

var epoch = metav1.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestEntryPolicy(t *testing.T) {
	type completion = v1alpha1.CompletionPolicy
	attempts := func(timeout, retries int32) *v1alpha1.PullPolicy {
		return &v1alpha1.PullPolicy{TimeoutSeconds: &timeout, BackoffLimit: &retries}
	}
	for i, c := range []struct {
		completion completion
		attempts   *v1alpha1.PullPolicy
		want       [3]int64 // least and most TTL, deadline
	}{
		{completion{}, nil, [3]int64{2100, 2399, 0}},
		{completion{TTLSecondsAfterFinished: new(int32(20)), ActiveDeadlineSeconds: new(int64(50))}, attempts(50, 3), [3]int64{320, 619, 50}},
		{completion{ActiveDeadlineSeconds: new(int64(1200))}, nil, [3]int64{1500, 1799, 1200}},
		{completion{}, attempts(300, 0), [3]int64{300, 599, 0}},
		{completion{Type: v1alpha1.Never}, nil, [3]int64{85800, 86999, 1800}},
		{completion{Type: v1alpha1.Never}, attempts(3600, 3), [3]int64{85800, 86999, 3600}},
		{completion{}, attempts(math.MaxInt32, math.MaxInt32), [3]int64{math.MaxInt32 - 300, math.MaxInt32 - 1, 0}},
		{completion{ActiveDeadlineSeconds: new(int64(math.MaxInt64))}, nil, [3]int64{math.MaxInt32 - 300, math.MaxInt32 - 1, math.MaxInt64}},
	} {
		got := [3]int64{math.MaxInt64, 0, 0}
		for jitter := range int64(5000) {
			policy := entryPolicy(&v1alpha1.ImagePullJobTemplate{CompletionPolicy: c.completion, PullPolicy: c.attempts}, jitter)
			ttl := int64(*policy.TTLSecondsAfterFinished)
			got = [3]int64{min(got[0], ttl), max(got[1], ttl), ptr.Deref(policy.ActiveDeadlineSeconds, 0)}
		}
		if got != c.want {
			t.Errorf("case %d gives %v, want %v", i, got, c.want)
		}
	}
}

// fixture has a node for each letter: . not asked, u unacknowledged, p pulling, s succeeded,
// m succeeded and since removed, f failed, n NotReady. The job began at the epoch, and so did all else.
func fixture(parallelism int32, nodes string) snapshot {
	s := snapshot{job: &v1alpha1.ImagePullJob{ObjectMeta: metav1.ObjectMeta{UID: "job"}}}
	s.job.Spec.Image, s.job.Spec.Parallelism, s.job.Status.StartTime = "app:1", new(intstr.FromInt32(parallelism)), &epoch
	var cachedNodes []*corev1.Node
	var nodeImages []*v1alpha1.NodeImage
	for i, letter := range nodes {
		meta := metav1.ObjectMeta{Name: fmt.Sprint(i)}
		node, nodeImage := &corev1.Node{ObjectMeta: meta}, &v1alpha1.NodeImage{ObjectMeta: meta}
		cachedNodes, nodeImages = append(cachedNodes, node), append(nodeImages, nodeImage)
		if letter != 'n' {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		if letter != 'n' && letter != '.' {
			nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{"app": {Tags: []v1alpha1.ImageTagSpec{
				{Tag: "1", CreatedAt: &epoch, OwnerReferences: []corev1.ObjectReference{{UID: "job"}}},
			}}}
		}
		if phase := map[rune]v1alpha1.ImagePullPhase{'p': "Pulling", 's': "Succeeded", 'm': "Succeeded", 'f': "Failed"}[letter]; phase != "" {
			nodeImage.Status.ImageStatuses = map[string]v1alpha1.ImageStatus{"app": {Tags: []v1alpha1.ImageTagStatus{
				{Tag: "1", StartTime: &epoch, Missing: letter == 'm', PullResult: v1alpha1.PullResult{Phase: phase, CompletionTime: &epoch}},
			}}}
		}
	}
	s.roster = new(roster).of(cachedNodes, nodeImages)
	return s
}

func describe(p plan) string {
	s := p.status
	return fmt.Sprint(slices.Sorted(maps.Keys(p.requests)), " ", s.Active, s.Succeeded, s.Failed, " ", s.Conditions[0].Reason, ": ", s.Message)
}

func TestPlan(t *testing.T) {
	never := func(job *v1alpha1.ImagePullJob) { job.Spec.CompletionPolicy.Type = v1alpha1.Never }
	retrying := func(job *v1alpha1.ImagePullJob) {
		never(job)
		job.Annotations = map[string]string{v1alpha1.RetryFailedAnnotation: "true"}
	}
	deadline := func(seconds int64) func(*v1alpha1.ImagePullJob) {
		return func(job *v1alpha1.ImagePullJob) { job.Spec.CompletionPolicy.ActiveDeadlineSeconds = &seconds }
	}
	for _, c := range []struct {
		nodes string
		after time.Duration
		edit  func(*v1alpha1.ImagePullJob)
		want  string
	}{
		{"sfp...", 0, nil, "[3] 2 1 1 Running: job is running, progress 16.6%; 1 of 6 nodes failed"},
		{"uu.", 30 * time.Second, nil, "[] 2 0 0 Running: job is running, progress 0.0%"},
		{"up.", 31 * time.Second, nil, "[2] 2 0 0 Running: job is running, progress 0.0%; waiting for 0: the daemon has not acknowledged the pull"},
		{"p.", time.Hour, nil, "[1] 1 0 0 Running: job is running, progress 0.0%; waiting for 0: the daemon has not reported the end of the pull"},
		{"ns", 9 * time.Minute, nil, "[] 0 1 0 Running: job is running, progress 50.0%; waiting for 0: the node is NotReady"},
		{"ns", 10 * time.Minute, nil, "[] 0 1 1 PullFailed: job has completed; 1 of 2 nodes failed"},
		{"sm", 0, nil, "[] 0 2 0 Pulled: job has completed"},
		{"spp.", time.Minute, deadline(60), "[] 0 1 3 DeadlineExceeded: job exceeds activeDeadlineSeconds; 3 of 4 nodes failed"},
		{"p", time.Minute, deadline(math.MaxInt64), "[] 1 0 0 Running: job is running, progress 0.0%"},
		{"sf", time.Hour, never, "[] 0 1 1 Running: job is running, progress 50.0%; 1 of 2 nodes failed"},
		{"f", time.Second, retrying, "[] 0 0 1 Running: job is running, progress 0.0%; 1 of 1 nodes failed"},
		{"fff", 2 * time.Second, retrying, "[0 1] 2 0 1 Running: job is running, progress 0.0%; 1 of 3 nodes failed"},
		{"ff..", 2 * time.Second, retrying, "[2 3] 2 0 2 Running: job is running, progress 0.0%; 2 of 4 nodes failed"},
		{"m", 9 * time.Second, never, "[] 0 0 0 Running: job is running, progress 0.0%; waiting for 0: the image was removed and will be pulled again"},
		{"m", 10 * time.Second, never, "[0] 1 0 0 Running: job is running, progress 0.0%"},
	} {
		s := fixture(2, c.nodes)
		if c.edit != nil {
			c.edit(s.job)
		}
		if got := describe(makePlan(s, epoch.Add(c.after))); got != c.want {
			t.Errorf("%s after %v:\n got %s\nwant %s", c.nodes, c.after, got, c.want)
		}
	}
}

func TestRequestHoldsItsSlotUntilTheCacheShowsIt(t *testing.T) {
	s := fixture(1, "...")
	s.requests = makePlan(s, epoch.Time).requests
	if got := slices.Collect(maps.Keys(makePlan(s, epoch.Add(time.Hour)).requests)); !slices.Equal(got, []string{"0"}) {
		t.Errorf("the requests are to %v", got)
	}
}

func TestStatusIsBounded(t *testing.T) {
	s := makePlan(fixture(1, strings.Repeat("f", 5000)), epoch.Time).status
	if s.Failed != 5000 || len(s.FailedNodes) != mostFailedNodes || len(s.Errors) != mostErrors || !slices.IsSorted(s.FailedNodes) {
		t.Errorf("%d failed, %d are named and %d explained", s.Failed, len(s.FailedNodes), len(s.Errors))
	}
}

func TestJobJoinsTheRequestsOfOthers(t *testing.T) {
	s := fixture(3, "....s")
	s.waiting = map[string]int{"2": 1, "3": 5, "4": 9}
	if got := slices.Sorted(maps.Keys(makePlan(s, epoch.Time).requests)); !slices.Equal(got, []string{"0", "2", "3"}) {
		t.Errorf("it asks %v", got)
	}
}

func TestProgressIsFullOnlyWhenEveryNodeHasTheImage(t *testing.T) {
	message := makePlan(fixture(1, strings.Repeat("s", 4999)+"p"), epoch.Time).status.Message
	if message != "job is running, progress 99.9%" {
		t.Error(message)
	}
}

func TestQueuedPullIsNamedAndKeepsItsSlot(t *testing.T) {
	s := fixture(1, "p.")
	answer := &s.roster[0].nodeImage.Status.ImageStatuses["app"].Tags[0]
	answer.Phase, answer.StartTime = v1alpha1.ImagePhaseWaiting, nil
	want := "[] 1 0 0 Running: job is running, progress 0.0%; waiting for 0: the pull is still in the daemon's queue"
	if got := describe(makePlan(s, epoch.Add(time.Minute))); got != want {
		t.Error(got)
	}
}
