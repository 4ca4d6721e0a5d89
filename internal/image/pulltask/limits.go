package pulltask

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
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
)

// Seconds converts without overflow. A century stands for anything longer.
func Seconds[N int32 | int64](count N) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(max(int64(count), 0), century)) * time.Second
}

// Attempts returns the seconds for one attempt and the number of retries, with their defaults.
func Attempts(policy *v1alpha1.PullPolicy) (timeoutSeconds, retries int64) {
	timeoutSeconds, retries = 600, 3
	if policy != nil && ptr.Deref(policy.TimeoutSeconds, 0) > 0 {
		timeoutSeconds = int64(*policy.TimeoutSeconds)
	}
	if policy != nil && ptr.Deref(policy.BackoffLimit, -1) >= 0 {
		retries = int64(*policy.BackoffLimit)
	}
	return timeoutSeconds, retries
}

// Allowance is the longest that all attempts of a pull take.
func Allowance(policy *v1alpha1.PullPolicy) time.Duration {
	timeout, retries := Attempts(policy)
	return Seconds(timeout*(retries+1) + retries*int64(LongestPause/time.Second))
}

// PolicyOf returns an entry's policy, which an object stored under another schema may lack.
func PolicyOf(tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagPullPolicy {
	if tag.PullPolicy == nil {
		return &v1alpha1.ImageTagPullPolicy{}
	}
	return tag.PullPolicy
}

// Served reports whether a node should have a NodeImage, once it is Ready.
func Served(node *corev1.Node) bool {
	return node != nil && node.DeletionTimestamp == nil && node.Labels["type"] != "virtual-kubelet"
}

// NodeCondition returns a node's condition; empty if it has none of that type.
func NodeCondition(node *corev1.Node, conditionType corev1.NodeConditionType) *corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == conditionType {
			return &node.Status.Conditions[i]
		}
	}
	return &corev1.NodeCondition{}
}

// Obstacle is why a node should not be asked to pull now. The zero value is none.
type Obstacle struct {
	Cause string
	Since time.Time
	// Passing is an obstacle that a running pull is likely to outlast.
	Passing bool
}

// ObstacleOn looks at a node and its NodeImage, of which either may be nil.
func ObstacleOn(node *corev1.Node, nodeImage *v1alpha1.NodeImage) Obstacle {
	if node != nil {
		if ready := NodeCondition(node, corev1.NodeReady); ready.Status != corev1.ConditionTrue {
			return Obstacle{Cause: "the node is NotReady", Since: ready.LastTransitionTime.Time}
		}
		if pressure := NodeCondition(node, corev1.NodeDiskPressure); pressure.Status == corev1.ConditionTrue {
			return Obstacle{Cause: "the node is under DiskPressure", Since: pressure.LastTransitionTime.Time}
		}
	}
	if nodeImage != nil && nodeImage.Status.Daemon != nil && !nodeImage.Status.Daemon.CanPull {
		return Obstacle{Cause: "the daemon cannot reach its container runtime", Since: nodeImage.Status.Daemon.LastTransitionTime.Time, Passing: true}
	}
	return Obstacle{}
}

// NodeChanged reports whether a node differs in anything that pulling depends on. Either side may be nil.
func NodeChanged(before, after *corev1.Node) bool {
	return before == nil || after == nil || Served(before) != Served(after) || !maps.Equal(before.Labels, after.Labels) ||
		ObstacleOn(before, nil).Cause != ObstacleOn(after, nil).Cause
}
