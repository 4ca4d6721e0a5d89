package podstate

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// The values of v1alpha1.RestartingLabel say who stops the pod's containers.
const (
	StoppedByDaemon  = "true"
	StoppedByKubelet = "kubelet"
)

// HasDaemonStops reports whether the pod's update asks the daemon to stop a container.
func HasDaemonStops(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.RestartingLabel] == StoppedByDaemon
}
