package imagepulljob

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// summary is the nodes that a plan asks, and its status.
type summary struct {
	Asks                      []string
	Active, Succeeded, Failed int32
	// EndReason is empty while the job runs.
	EndReason string
	Message   string
}

func summaryOf(p plan) summary {
	s := summary{
		Asks:      askedNodes(p),
		Active:    p.status.Active,
		Succeeded: p.status.Succeeded,
		Failed:    p.status.Failed,
		Message:   p.status.Message,
	}
	if reason := p.status.Conditions[0].Reason; reason != v1alpha1.ReasonRunning {
		s.EndReason = reason
	}
	return s
}

func askedNodes(p plan) []string { return slices.Sorted(maps.Keys(p.requests)) }

func TestPlan(t *testing.T) {
	const (
		nonePulled = "job is running, progress 0.0%"
		halfPulled = "job is running, progress 50.0%"
	)
	cases := map[string]struct {
		job   jobBuilder
		after time.Duration
		want  summary
	}{
		"finished nodes leave their slots to the next": {
			job: jobOn(pulled, pullFailed, pulling, notAsked, notAsked, notAsked),
			want: summary{
				Asks: []string{"3"}, Active: 2, Succeeded: 1, Failed: 1,
				Message: "job is running, progress 16.6%; 1 of 6 nodes failed",
			},
		},
		"an unacknowledged pull holds its slot for 30 s": {
			job:   jobOn(unacknowledged, unacknowledged, notAsked),
			after: 30 * time.Second,
			want:  summary{Active: 2, Message: nonePulled},
		},
		"an unacknowledged pull loses its slot after that": {
			job:   jobOn(unacknowledged, pulling, notAsked),
			after: 31 * time.Second,
			want: summary{
				Asks: []string{"2"}, Active: 2,
				Message: nonePulled + "; waiting for 0: the daemon has not acknowledged the pull",
			},
		},
		"a queued pull is named, and keeps its slot": {
			job:   jobOn(queued, notAsked).Parallelism(1),
			after: time.Minute,
			want: summary{
				Active:  1,
				Message: nonePulled + "; waiting for 0: the pull is still in the daemon's queue",
			},
		},
		"a pull that outlasts all its attempts loses its slot": {
			job:   jobOn(pulling, notAsked),
			after: time.Hour,
			want: summary{
				Asks: []string{"1"}, Active: 1,
				Message: nonePulled + "; waiting for 0: the daemon has not reported the end of the pull",
			},
		},
		"the job waits for a NotReady node": {
			job:   jobOn(notReady, pulled),
			after: 9 * time.Minute,
			want:  summary{Succeeded: 1, Message: halfPulled + "; waiting for 0: the node is NotReady"},
		},
		"a node that stays NotReady for ten minutes fails": {
			job:   jobOn(notReady, pulled),
			after: 10 * time.Minute,
			want: summary{
				Succeeded: 1, Failed: 1,
				EndReason: v1alpha1.ReasonPullFailed, Message: "job has completed; 1 of 2 nodes failed",
			},
		},
		"a job that ends counts an image that was removed since": {
			job:  jobOn(pulled, imageRemoved),
			want: summary{Succeeded: 2, EndReason: v1alpha1.ReasonPulled, Message: "job has completed"},
		},
		"the deadline fails every unfinished node": {
			job:   jobOn(pulled, pulling, pulling, notAsked).DeadlineSeconds(60),
			after: time.Minute,
			want: summary{
				Succeeded: 1, Failed: 3,
				EndReason: v1alpha1.ReasonDeadlineExceeded,
				Message:   "job exceeds activeDeadlineSeconds; 3 of 4 nodes failed",
			},
		},
		"the longest deadline does not overflow": {
			job:   jobOn(pulling).DeadlineSeconds(math.MaxInt64),
			after: time.Minute,
			want:  summary{Active: 1, Message: nonePulled},
		},
		"a job that never ends does not retry unless it asks to": {
			job:   jobOn(pulled, pullFailed).NeverEnds(),
			after: time.Hour,
			want:  summary{Succeeded: 1, Failed: 1, Message: halfPulled + "; 1 of 2 nodes failed"},
		},
		"a retry waits for its backoff": {
			job:   jobOn(pullFailed).NeverEnds().RetriesFailed(),
			after: time.Second,
			want:  summary{Failed: 1, Message: nonePulled + "; 1 of 1 nodes failed"},
		},
		"retries keep to the parallelism": {
			job:   jobOn(pullFailed, pullFailed, pullFailed).NeverEnds().RetriesFailed(),
			after: 2 * time.Second,
			want: summary{
				Asks: []string{"0", "1"}, Active: 2, Failed: 1, Message: nonePulled + "; 1 of 3 nodes failed",
			},
		},
		"first attempts come before retries": {
			job:   jobOn(pullFailed, pullFailed, notAsked, notAsked).NeverEnds().RetriesFailed(),
			after: 2 * time.Second,
			want: summary{
				Asks: []string{"2", "3"}, Active: 2, Failed: 2, Message: nonePulled + "; 2 of 4 nodes failed",
			},
		},
		"a job that never ends waits before it restores a removed image": {
			job:   jobOn(imageRemoved).NeverEnds(),
			after: 9 * time.Second,
			want:  summary{Message: nonePulled + "; waiting for 0: the image was removed and will be pulled again"},
		},
		"a job that never ends restores a removed image after 10 s": {
			job:   jobOn(imageRemoved).NeverEnds(),
			after: 10 * time.Second,
			want:  summary{Asks: []string{"0"}, Active: 1, Message: nonePulled},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, summaryOf(c.job.planAfter(c.after))); diff != "" {
				t.Errorf("the plan differs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestRequestHoldsItsSlotUntilTheCacheShowsIt(t *testing.T) {
	job := jobOn(notAsked, notAsked, notAsked).Parallelism(1)
	job.requests = job.planAfter(0).requests
	if got := askedNodes(job.planAfter(time.Hour)); !slices.Equal(got, []string{"0"}) {
		t.Errorf("the requests are to %v", got)
	}
}

func TestJobJoinsTheRequestsOfOthers(t *testing.T) {
	job := jobOn(notAsked, notAsked, notAsked, notAsked, pulled).Parallelism(3)
	job.requestCounts = map[string]int{"2": 1, "3": 5, "4": 9}
	if got := askedNodes(job.planAfter(0)); !slices.Equal(got, []string{"0", "2", "3"}) {
		t.Errorf("it asks %v", got)
	}
}

func TestStatusIsBounded(t *testing.T) {
	status := jobOn(slices.Repeat([]testNode{pullFailed}, 5000)...).planAfter(0).status
	if status.Failed != 5000 || len(status.FailedNodes) != mostFailedNodes || len(status.Errors) != mostErrors {
		t.Errorf("%d failed, %d are named and %d explained", status.Failed, len(status.FailedNodes), len(status.Errors))
	}
	if !slices.IsSorted(status.FailedNodes) {
		t.Error("the failed nodes are not sorted")
	}
}

func TestProgressIsFullOnlyWhenEveryNodeHasTheImage(t *testing.T) {
	nodes := append(slices.Repeat([]testNode{pulled}, 4999), pulling)
	if message := jobOn(nodes...).planAfter(0).status.Message; message != "job is running, progress 99.9%" {
		t.Error(message)
	}
}
