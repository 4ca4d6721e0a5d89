package admission

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// overruled is the error for a write that admission takes, and changes into something else.
type overruled string

func (o overruled) Error() string { return string(o) }

// passingRefusals mark a Forbidden answer that ends by itself: terminating pods give back their
// quota, and a service account or a class may be created a moment after the set.
var passingRefusals = regexp.MustCompile(
	`exceeded quota|status unknown for quota|error looking up service account|no PriorityClass|RuntimeClass ".*" not found`)

// IsFinal reports whether the API server turns a write down for what it is. Missing rights say
// nothing about the write, and an API server that is starting has loaded no rights yet.
func IsFinal(err error) bool {
	if errors.As(err, new(overruled)) {
		return true
	}
	if apierrors.IsForbidden(err) && passingRefusals.MatchString(err.Error()) {
		return false
	}
	return ownwrites.Refused(err) && !lacksRights(err) && !isStale(err)
}

// isStale reports whether the pod has changed or gone since it was read.
func isStale(err error) bool {
	var status apierrors.APIStatus
	if apierrors.IsNotFound(err) && errors.As(err, &status) {
		// A cluster without pods/resize names nothing.
		return status.Status().Details != nil && status.Status().Details.Name != ""
	}
	return apierrors.IsConflict(err)
}

func exceedsQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// lacksRights tells authorization's refusal from admission's, which has the same code.
func lacksRights(err error) bool {
	if apierrors.IsForbidden(err) {
		return strings.Contains(err.Error(), " cannot ") && strings.Contains(err.Error(), " in API group ")
	}
	return apierrors.IsUnauthorized(err)
}

// FailsValidation tells built-in validation, which names fields, from admission, whose policies may change.
func FailsValidation(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return false
	}
	return slices.ContainsFunc(status.Status().Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
}

// WithoutPodName keeps a message the same from one attempt to the next, so that the status stays still.
func WithoutPodName(pod *corev1.Pod, err error) string {
	return strings.ReplaceAll(err.Error(), "-"+pod.Labels[v1alpha1.InstanceIDLabel]+`"`, `-*"`)
}
