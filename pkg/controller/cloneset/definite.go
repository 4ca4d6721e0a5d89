package cloneset

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// passingRefusals mark a Forbidden answer that ends by itself: terminating pods give back their
// quota, and a service account or a class may be created a moment after the set.
var passingRefusals = []string{"exceeded quota", "status unknown for quota", "not found", "no PriorityClass"}

// definite reports whether the API server has judged a request, and will give the same answer again.
func definite(err error) bool {
	if apierrors.IsForbidden(err) {
		return !slices.ContainsFunc(passingRefusals, func(text string) bool { return strings.Contains(err.Error(), text) })
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}
