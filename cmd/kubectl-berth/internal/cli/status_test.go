package cli

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// stillWatching is how a watch ends that had not decided when the canned server's set went.
const stillWatching = "could not find the requested resource"

// An earlier controller says ProgressPartitionAvailable whenever the updated pods are available.
func TestWatchSucceedsOnlyWhenThePodsAreWhereTheyShouldBe(t *testing.T) {
	tests := map[string]struct {
		reason        string
		current       string
		lastAvailable string
		oldPods       corev1.ConditionStatus
		// expected is how many pods the partition lets onto the update revision, which four run.
		expected  int32
		wantError string
	}{
		"a canary beside ready pods": {
			reason:   v1alpha1.ReasonProgressPartitionAvailable,
			current:  "web-v1",
			oldPods:  ready,
			expected: 4,
		},
		"a canary beside unready pods": {
			reason:    v1alpha1.ReasonProgressPartitionAvailable,
			current:   "web-v1",
			oldPods:   unready,
			expected:  4,
			wantError: stillWatching,
		},
		"a revert that an earlier controller calls done": {
			reason:    v1alpha1.ReasonProgressPartitionAvailable,
			current:   "web-v2",
			oldPods:   ready,
			expected:  4,
			wantError: "4 pods on the abandoned revision web-v1",
		},
		"a revert from a revision that had reached all pods": {
			reason:        v1alpha1.ReasonProgressPartitionAvailable,
			current:       "web-v1",
			lastAvailable: "web-v2",
			oldPods:       ready,
			expected:      4,
			wantError:     "4 pods on the abandoned revision web-v1",
		},
		"a revert that the partition holds": {
			reason:    v1alpha1.ReasonRevertHeldByPartition,
			current:   "web-v2",
			oldPods:   ready,
			expected:  4,
			wantError: "4 pods on the abandoned revision web-v1",
		},
		"a revert that is under way": {
			reason:    v1alpha1.ReasonCloneSetUpdated,
			current:   "web-v2",
			oldPods:   ready,
			expected:  8,
			wantError: stillWatching,
		},
		"a status that the pods belie": {
			reason:    v1alpha1.ReasonCloneSetAvailable,
			current:   "web-v2",
			oldPods:   ready,
			expected:  8,
			wantError: stillWatching,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCannedServer(t)
			c.addPods(4, "v2", ready)
			c.addPods(4, "v1", test.oldPods)
			setProgressing(c.set, corev1.ConditionTrue, test.reason, "")
			c.set.Status.CurrentRevision = test.current
			c.set.Status.LastAvailableRevision = test.lastAvailable
			c.set.Status.ExpectedUpdatedReplicas = test.expected

			output, err := c.run("", "status", "web", "--watch")
			if (err == nil) != (test.wantError == "") || !strings.Contains(output, test.wantError) {
				t.Errorf("the watch ended with %v, want %q", err, test.wantError)
			}
		})
	}
}

func TestWatchFailsWhenPatienceIsOver(t *testing.T) {
	tests := map[string]struct {
		reason  string
		stalled bool
		want    string
	}{
		"the controller has given up": {
			reason:  v1alpha1.ReasonPodStalled,
			stalled: true,
			want:    "the rollout failed",
		},
		"an earlier controller reports a pod at once": {
			reason: v1alpha1.ReasonPodStalled,
			want:   stillWatching,
		},
		"an earlier controller reports what cannot pass": {
			reason: v1alpha1.ReasonInvalidSpec,
			want:   "the rollout failed",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCannedServer(t)
			setProgressing(c.set, corev1.ConditionFalse, test.reason, "")
			if test.stalled {
				c.set.Status.Conditions = append(c.set.Status.Conditions, v1alpha1.CloneSetCondition{
					Type:   v1alpha1.CloneSetConditionStalled,
					Status: corev1.ConditionTrue,
				})
			}
			output, _ := c.run("", "status", "web", "--watch")
			if !strings.Contains(output, test.want) {
				t.Errorf("want %q in %q", test.want, output)
			}
		})
	}
}

func TestWatchActsOnTheSetsEvents(t *testing.T) {
	tests := map[string]struct {
		change func(*v1alpha1.CloneSet)
		want   string
	}{
		"the rollout ends": {
			change: func(set *v1alpha1.CloneSet) {
				setProgressing(set, corev1.ConditionTrue, v1alpha1.ReasonCloneSetAvailable, "all is well")
			},
			want: "CloneSetAvailable: all is well",
		},
		"another set takes the name": {
			change: func(set *v1alpha1.CloneSet) { set.UID = "successor" },
			want:   "web was deleted and created again",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCannedServer(t)
			c.addPods(8, "v2", ready)
			changed := c.set.DeepCopy()
			test.change(changed)
			c.addEvent(watch.Modified, changed)

			output, _ := c.run("", "status", "web", "--watch", "--timeout=1m")
			if !strings.Contains(output, test.want) || strings.Contains(output, "timed out") {
				t.Errorf("want %q in %q", test.want, output)
			}
		})
	}
}

func TestWatchSaysWhatItWaitedForWhenTimeRunsOut(t *testing.T) {
	c := newCannedServer(t)
	c.addEvent(watch.Added, c.set)
	_, err := c.run("", "status", "web", "--watch", "--timeout=1ms")
	if want := "timed out after 1ms waiting for the rollout of web"; err == nil || err.Error() != want {
		t.Errorf("the error is %v, want %q", err, want)
	}
}

func TestWatchDoesNotListAgainAtEachRefresh(t *testing.T) {
	t.Parallel()
	c := newCannedServer(t)
	c.mostReads = 6
	c.addPods(8, "v1", ready)
	setProgressing(c.set, corev1.ConditionTrue, v1alpha1.ReasonCloneSetUpdated, "")
	output, _ := c.run("", "status", "web", "--watch")
	for _, resource := range []string{"nodeimages", "pods", "controllerrevisions", "imagepulljobs"} {
		// The second list is the start of the watch, on a server that cannot stream the first objects.
		if lists := c.readsOf(resource); lists < 1 || lists > 2 {
			t.Errorf("%s were listed %d times for\n%s", resource, lists, output)
		}
	}
}

func TestStatusOfAnUpdatedSetReadsNoNodeImage(t *testing.T) {
	c := newCannedServer(t)
	c.addPods(8, "v2", ready)
	_, err := c.run("", "status", "web")
	if err != nil || c.readsOf("nodeimages") > 0 {
		t.Errorf("NodeImages were listed %d times: %v", c.readsOf("nodeimages"), err)
	}
}
