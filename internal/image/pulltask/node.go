package pulltask

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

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
	if obstacle := nodeObstacle(node); obstacle.Cause != "" {
		return obstacle
	}
	return daemonObstacle(nodeImage)
}

func nodeObstacle(node *corev1.Node) Obstacle {
	if node == nil {
		return Obstacle{}
	}
	if ready := NodeCondition(node, corev1.NodeReady); ready.Status != corev1.ConditionTrue {
		return Obstacle{Cause: "the node is NotReady", Since: ready.LastTransitionTime.Time}
	}
	if pressure := NodeCondition(node, corev1.NodeDiskPressure); pressure.Status == corev1.ConditionTrue {
		return Obstacle{Cause: "the node is under DiskPressure", Since: pressure.LastTransitionTime.Time}
	}
	return Obstacle{}
}

func daemonObstacle(nodeImage *v1alpha1.NodeImage) Obstacle {
	if nodeImage == nil || nodeImage.Status.Daemon == nil || nodeImage.Status.Daemon.CanPull {
		return Obstacle{}
	}
	return Obstacle{
		Cause:   "the daemon cannot reach its container runtime",
		Since:   nodeImage.Status.Daemon.LastTransitionTime.Time,
		Passing: true,
	}
}

// NodeChanged reports whether a node differs in anything that pulling depends on. Either side may be nil.
func NodeChanged(before, after *corev1.Node) bool {
	if before == nil || after == nil {
		return true
	}
	return Served(before) != Served(after) ||
		!maps.Equal(before.Labels, after.Labels) ||
		!slices.EqualFunc(before.Spec.Taints, after.Spec.Taints, sameTaint) ||
		nodeObstacle(before).Cause != nodeObstacle(after).Cause
}

func sameTaint(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }

// IsStarting reports whether a node waits for its images. It may be nil.
func IsStarting(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, IsStartupTaint)
}

// IsStartupTaint reports whether a taint has the key v1alpha1.StartupTaint.
func IsStartupTaint(taint corev1.Taint) bool { return taint.Key == v1alpha1.StartupTaint }
