package admission

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// WithoutPodName keeps a message the same from one attempt to the next, so that the status stays still.
func WithoutPodName(pod *corev1.Pod, err error) string {
	return strings.ReplaceAll(err.Error(), "-"+pod.Labels[v1alpha1.InstanceIDLabel]+`"`, `-*"`)
}
