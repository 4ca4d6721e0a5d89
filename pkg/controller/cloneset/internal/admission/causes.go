package admission

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// WithoutPodName keeps a message the same from one attempt to the next, so that the status stays still.
func WithoutPodName(pod *corev1.Pod, err error) string {
	return withoutID(pod.Labels[v1alpha1.InstanceIDLabel], err)
}

func withoutID(instanceID string, err error) string {
	return strings.ReplaceAll(err.Error(), "-"+instanceID+`"`, `-*"`)
}

func creationCause(instanceID string, err error) string {
	switch {
	case err == nil:
		return ""
	case apierror.Final(err):
		return "the API server refuses the pod or the claims of the template: " + withoutID(instanceID, err)
	default:
		return "a dry run of a new pod fails: " + withoutID(instanceID, err)
	}
}

func updateCause(pod *corev1.Pod, err error) string {
	switch {
	case err == nil:
		return ""
	case apierror.Final(err):
		return "the API server refuses the update: " + WithoutPodName(pod, err)
	default:
		return "the update of a pod fails: " + WithoutPodName(pod, err)
	}
}
