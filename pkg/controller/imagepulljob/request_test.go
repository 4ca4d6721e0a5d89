package imagepulljob

import (
	"math"
	"testing"

	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// entryTimes are an entry's TTL over all jitters, and its deadline, in seconds.
type entryTimes struct{ leastTTL, mostTTL, deadline int64 }

func entryTimesOf(template *v1alpha1.ImagePullJobTemplate) entryTimes {
	times := entryTimes{leastTTL: math.MaxInt64}
	for jitter := range int64(5000) {
		policy := entryPolicy(template, jitter)
		ttl := int64(*policy.TTLSecondsAfterFinished)
		times.leastTTL = min(times.leastTTL, ttl)
		times.mostTTL = max(times.mostTTL, ttl)
		times.deadline = ptr.Deref(policy.ActiveDeadlineSeconds, 0)
	}
	return times
}

func TestEntryPolicy(t *testing.T) {
	type completion = v1alpha1.CompletionPolicy
	attempts := func(timeout, retries int32) *v1alpha1.PullPolicy {
		return &v1alpha1.PullPolicy{TimeoutSeconds: &timeout, BackoffLimit: &retries}
	}
	cases := map[string]struct {
		completion completion
		attempts   *v1alpha1.PullPolicy
		want       entryTimes
	}{
		"by default an entry outlives three retries": {
			want: entryTimes{leastTTL: 2100, mostTTL: 2399},
		},
		"the job's TTL comes before its deadline and its attempts": {
			completion: completion{TTLSecondsAfterFinished: new(int32(20)), ActiveDeadlineSeconds: new(int64(50))},
			attempts:   attempts(50, 3),
			want:       entryTimes{leastTTL: 320, mostTTL: 619, deadline: 50},
		},
		"without a TTL an entry outlives the job's deadline": {
			completion: completion{ActiveDeadlineSeconds: new(int64(1200))},
			want:       entryTimes{leastTTL: 1500, mostTTL: 1799, deadline: 1200},
		},
		"without retries only the margin is left": {
			attempts: attempts(300, 0),
			want:     entryTimes{leastTTL: 300, mostTTL: 599},
		},
		"a job that never ends pulls again after about a day": {
			completion: completion{Type: v1alpha1.Never},
			want:       entryTimes{leastTTL: 85800, mostTTL: 86999, deadline: 1800},
		},
		"a job that never ends has time for one whole attempt": {
			completion: completion{Type: v1alpha1.Never},
			attempts:   attempts(3600, 3),
			want:       entryTimes{leastTTL: 85800, mostTTL: 86999, deadline: 3600},
		},
		"the longest attempts do not overflow the TTL": {
			attempts: attempts(math.MaxInt32, math.MaxInt32),
			want:     entryTimes{leastTTL: math.MaxInt32 - 300, mostTTL: math.MaxInt32 - 1},
		},
		"the longest deadline does not overflow the TTL": {
			completion: completion{ActiveDeadlineSeconds: new(int64(math.MaxInt64))},
			want:       entryTimes{leastTTL: math.MaxInt32 - 300, mostTTL: math.MaxInt32 - 1, deadline: math.MaxInt64},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			got := entryTimesOf(&v1alpha1.ImagePullJobTemplate{CompletionPolicy: c.completion, PullPolicy: c.attempts})
			if got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}
