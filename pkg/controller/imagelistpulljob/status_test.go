package imagelistpulljob

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// summary is a status without its times. The reason and the message are those of its conditions.
type summary struct {
	Active, Completed, Succeeded int32
	Finished                     []string
	Reason, Message              string
}

func summaryOf(status v1alpha1.ImageListPullJobStatus) summary {
	condition := meta.FindStatusCondition(status.Conditions, v1alpha1.JobComplete)
	return summary{
		Active:    status.Active,
		Completed: status.Completed,
		Succeeded: status.Succeeded,
		Finished:  status.FinishedImages,
		Reason:    condition.Reason,
		Message:   condition.Message,
	}
}

func TestStatus(t *testing.T) {
	const failureOfA = "a failed: see ImagePullJob job-a: 1 of 2 nodes failed, first node-1: not found"
	hugeSandbox := listOf("a")
	hugeSandbox.Spec.SandboxConfig = &v1alpha1.SandboxConfig{Labels: map[string]string{"a": strings.Repeat("x", 40000)}}

	cases := map[string]struct {
		list     listBuilder
		jobs     []jobBuilder
		writeErr error
		want     summary
	}{
		"an image is active only while some node pulls it": {
			list: listOf("a", "b", "c"),
			jobs: []jobBuilder{jobFor("a").Pulling(), jobFor("b").On(nodes{Waiting: 2})},
			want: summary{Active: 1, Reason: v1alpha1.ReasonRunning, Message: "0 of 3 images succeeded"},
		},
		"the list ends when every job has succeeded": {
			list: listOf("a", "b"),
			jobs: []jobBuilder{jobFor("a").Succeeded(), jobFor("b").Succeeded()},
			want: summary{
				Completed: 2, Succeeded: 2, Finished: []string{"a", "b"},
				Reason: v1alpha1.ReasonPulled, Message: "2 of 2 images succeeded",
			},
		},
		"a job that has not ended holds the list, though all its nodes have answered": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").On(nodes{Succeeded: 2})},
			want: summary{Reason: v1alpha1.ReasonRunning, Message: "0 of 1 images succeeded"},
		},
		"a node's failure shows while its job still runs": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").On(nodes{Active: 1, Failed: 1})},
			want: summary{Active: 1, Reason: v1alpha1.ReasonRunning, Message: "0 of 1 images succeeded; " + failureOfA},
		},
		"one failed image fails the list": {
			list: listOf("a", "b"),
			jobs: []jobBuilder{jobFor("a").Failed(), jobFor("b").Succeeded()},
			want: summary{
				Completed: 2, Succeeded: 1, Finished: []string{"a", "b"},
				Reason: v1alpha1.ReasonPullFailed, Message: "1 of 2 images succeeded; " + failureOfA,
			},
		},
		"a job that fails before it has chosen nodes gives its own message": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").Invalid("bad image")},
			want: summary{
				Completed: 1, Finished: []string{"a"},
				Reason:  v1alpha1.ReasonPullFailed,
				Message: "0 of 1 images succeeded; a failed: see ImagePullJob job-a: bad image",
			},
		},
		"an image that matches no node neither succeeds nor fails": {
			list: listOf("a"),
			jobs: []jobBuilder{jobFor("a").MatchedNoNode()},
			want: summary{
				Completed: 1, Finished: []string{"a"},
				Reason: v1alpha1.ReasonNoMatchingNodes, Message: "0 of 1 images succeeded; no node matches for a",
			},
		},
		"recorded results outlive their jobs": {
			list: listOf("a", "b", "c").Recorded("a").RecordedUnmatched("b").RecordedFailure("c", "timed out"),
			want: summary{
				Completed: 3, Succeeded: 1, Finished: []string{"a", "b", "c"},
				Reason:  v1alpha1.ReasonPullFailed,
				Message: "1 of 3 images succeeded; no node matches for b; c failed: timed out",
			},
		},
		"a list that never ends counts an image once all its nodes have answered, and runs on": {
			list: listOf("a").NeverEnds(),
			jobs: []jobBuilder{jobFor("a").On(nodes{Succeeded: 2})},
			want: summary{
				Completed: 1, Succeeded: 1, Reason: v1alpha1.ReasonRunning, Message: "1 of 1 images succeeded",
			},
		},
		"a list that never ends does not count a job that has not started": {
			list: listOf("a").NeverEnds(),
			jobs: []jobBuilder{jobFor("a")},
			want: summary{Reason: v1alpha1.ReasonRunning, Message: "0 of 1 images succeeded"},
		},
		"a failed write keeps a finished list running": {
			list:     listOf("a"),
			jobs:     []jobBuilder{jobFor("a").Succeeded()},
			writeErr: errors.New("forbidden"),
			want: summary{
				Completed: 1, Succeeded: 1, Finished: []string{"a"},
				Reason: v1alpha1.ReasonRunning, Message: "1 of 1 images succeeded; forbidden",
			},
		},
		"a spec that cannot be decoded ends the list": {
			list: listOf("a").Undecodable(),
			want: summary{Reason: v1alpha1.ReasonInvalidSpec, Message: "the spec cannot be decoded: bad number"},
		},
		"a sandbox config that is too large ends the list": {
			list: hugeSandbox,
			want: summary{
				Reason:  v1alpha1.ReasonInvalidSpec,
				Message: "spec.sandboxConfig: it has 40019 bytes as JSON, and the limit is 32768",
			},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			list := c.list.ImageListPullJob
			status := makePlan(list, c.list.build(c.jobs), now).statusAfter(list, c.writeErr, now)
			if diff := cmp.Diff(c.want, summaryOf(status)); diff != "" {
				t.Errorf("the status differs (-want +got):\n%s", diff)
			}
			if ended := status.CompletionTime != nil; ended != (c.want.Reason != v1alpha1.ReasonRunning) {
				t.Errorf("the completion time is %v", status.CompletionTime)
			}
		})
	}
}

func TestStatusOfAListThatEndedUnderOpenKruise(t *testing.T) {
	cases := map[string]struct {
		list listBuilder
		jobs []jobBuilder
		want summary
	}{
		"its counts decide the reason": {
			list: listOf("a", "b").EndedUnderOpenKruise(time.Hour, 1),
			want: summary{
				Completed: 2, Succeeded: 1, Reason: v1alpha1.ReasonPullFailed, Message: "1 of 2 images succeeded",
			},
		},
		"an image that matched no node no longer counts as succeeded": {
			list: listOf("a", "b").EndedUnderOpenKruise(time.Hour, 2),
			jobs: []jobBuilder{jobFor("a").Succeeded(), jobFor("b").MatchedNoNode()},
			want: summary{
				Completed: 2, Succeeded: 1,
				Reason: v1alpha1.ReasonNoMatchingNodes, Message: "1 of 2 images succeeded; no node matches for b",
			},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			status := withConditions(c.list.ImageListPullJob, c.list.build(c.jobs))
			if diff := cmp.Diff(c.want, summaryOf(status)); diff != "" {
				t.Errorf("the status differs (-want +got):\n%s", diff)
			}
			if !status.CompletionTime.Equal(ago(time.Hour)) {
				t.Errorf("the completion time has moved to %v", status.CompletionTime)
			}
		})
	}
}
