// Package apierror says what the API server's answer to a write means: whether the write may have happened, and
// whether another attempt can fare better.
//
// Each of Refused, Persistent and Final is a part of the one before.
package apierror

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Refused reports whether the API server turned a write down for what it is, so that it did not happen.
func Refused(err error) bool {
	code := statusOf(err).Code
	if code == http.StatusRequestTimeout || code == http.StatusTooManyRequests {
		return false
	}
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError
}

// Persistent reports whether the write would be refused again at once, even if planned on a newer copy of its object.
func Persistent(err error) bool {
	return Refused(err) && !apierrors.IsConflict(err)
}

// Final reports whether the write will be refused until someone changes it, or a policy. Missing
// rights say nothing about the write, and an API server that is starting has loaded no rights yet.
func Final(err error) bool {
	if errors.As(err, new(Overruled)) {
		return true
	}
	if passesByItself(err) || lacksRights(err) {
		return false
	}
	return Refused(err) && !Stale(err)
}

// Overruled is the error for a write that admission takes, and changes into something else. It is Final.
type Overruled string

func (o Overruled) Error() string { return string(o) }

// OutcomeUnknown reports whether a write that failed may have been stored all the same.
func OutcomeUnknown(err error) bool {
	return err != nil && !Refused(err) && !apierrors.IsTooManyRequests(err)
}

// Stale reports whether the object has changed or gone since it was read.
func Stale(err error) bool {
	return apierrors.IsConflict(err) || (apierrors.IsNotFound(err) && !NotServed(err))
}

// NotServed reports whether the cluster lacks the resource, such as pods/resize. Such an answer names no object.
func NotServed(err error) bool {
	details := statusOf(err).Details
	return apierrors.IsNotFound(err) && (details == nil || details.Name == "")
}

// ExceedsQuota reports whether a ResourceQuota has no room for the write.
func ExceedsQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// FailsValidation tells built-in validation, which names fields, from admission, whose policies may change.
func FailsValidation(err error) bool {
	details := statusOf(err).Details
	if !apierrors.IsInvalid(err) || details == nil {
		return false
	}
	return slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
}

// FailsPatchTest reports whether a test operation of a JSON patch failed. That answer is an Invalid error which,
// unlike one from validation or admission, names no object.
func FailsPatchTest(err error) bool {
	details := statusOf(err).Details
	if !apierrors.IsInvalid(err) || details == nil {
		return false
	}
	return details.Name == "" && len(details.Causes) == 0
}

// IgnoreNotFound returns nil for an object that is gone, and any other error as it is.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// passingRefusals mark a Forbidden answer that ends by itself: terminating pods give back their
// quota, and a service account or a class may be created a moment after the workload.
var passingRefusals = regexp.MustCompile(`exceeded quota|status unknown for quota|` +
	`error looking up service account|no PriorityClass|RuntimeClass ".*" not found`)

func passesByItself(err error) bool {
	return apierrors.IsForbidden(err) && passingRefusals.MatchString(err.Error())
}

// lacksRights tells authorization's refusal from admission's, which has the same code.
func lacksRights(err error) bool {
	if apierrors.IsForbidden(err) {
		return strings.Contains(err.Error(), " cannot ") && strings.Contains(err.Error(), " in API group ")
	}
	return apierrors.IsUnauthorized(err)
}

// statusOf returns the zero status for an error that is not the API server's.
func statusOf(err error) metav1.Status {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status()
	}
	return metav1.Status{}
}
