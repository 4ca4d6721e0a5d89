package pulltask

import (
	"time"

	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	// GiveUpAfter is how long a node may leave a pull untaken before it counts as failed.
	GiveUpAfter = 10 * time.Minute
	// LongestPause is the most that a daemon waits between two attempts.
	LongestPause = 30 * time.Second
	// QueuedMessage describes a pull that a daemon has acknowledged and not begun.
	QueuedMessage = "the pull is still in the daemon's queue"
	// DeadlineMessage is the error of a pull that ran out of time.
	DeadlineMessage = "pulling exceeds the activeDeadlineSeconds"

	defaultTimeoutSeconds = 600
	defaultRetries        = 3
)

// Seconds converts without overflow. A century stands for anything longer.
func Seconds[N int32 | int64](count N) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(max(int64(count), 0), century)) * time.Second
}

// Attempts returns the seconds for one attempt and the number of retries, with their defaults.
func Attempts(policy *v1alpha1.PullPolicy) (timeoutSeconds, retries int64) {
	timeoutSeconds = defaultTimeoutSeconds
	retries = defaultRetries
	if policy != nil && ptr.Deref(policy.TimeoutSeconds, 0) > 0 {
		timeoutSeconds = int64(*policy.TimeoutSeconds)
	}
	if policy != nil && ptr.Deref(policy.BackoffLimit, -1) >= 0 {
		retries = int64(*policy.BackoffLimit)
	}
	return timeoutSeconds, retries
}

// Allowance is the longest that all attempts of a pull take. By default that is four attempts of 600 s with three
// pauses of 30 s between them: 2490 s.
func Allowance(policy *v1alpha1.PullPolicy) time.Duration {
	timeout, retries := Attempts(policy)
	pulling := timeout * (retries + 1)
	pausing := retries * int64(LongestPause/time.Second)
	return Seconds(pulling + pausing)
}
