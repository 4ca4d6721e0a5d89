package ownwrites

import (
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Refused reports whether the API server turned a write down for what it is, so that it did not happen.
func Refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests
}

// Refusals follows the attempts at one write. The zero value is ready to use.
type Refusals struct{ forbiddenSince time.Time }

// Final takes an attempt's outcome, and reports whether to give up. An API server that
// is starting forbids everything until it has loaded its roles, so that must last a while.
func (r *Refusals) Final(err error, now time.Time) bool {
	if !apierrors.IsForbidden(err) {
		r.forbiddenSince = time.Time{}
		return Refused(err)
	}
	if r.forbiddenSince.IsZero() {
		r.forbiddenSince = now
	}
	return now.Sub(r.forbiddenSince) >= Patience
}
