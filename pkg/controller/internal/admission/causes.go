package admission

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// WithoutPodName keeps a message the same from one attempt to the next, so that the status stays still.
func WithoutPodName(pod *corev1.Pod, err error) string {
	if pod.Name == "" {
		generated := regexp.MustCompile(regexp.QuoteMeta(pod.GenerateName) + `[a-z0-9]*"`)
		return generated.ReplaceAllLiteralString(err.Error(), pod.GenerateName+`*"`)
	}
	return strings.ReplaceAll(err.Error(), "-"+rollout.InstanceID(pod)+`"`, `-*"`)
}

func creationCause(pod *corev1.Pod, err error) string {
	switch {
	case err == nil:
		return ""
	case apierror.Final(err):
		return "the API server refuses the pod or the claims of the template: " + WithoutPodName(pod, err)
	default:
		return "a dry run of a new pod fails: " + WithoutPodName(pod, err)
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
