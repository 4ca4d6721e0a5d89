package apierror

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// rolesLoadWithin is how long an API server that is starting may forbid everything.
const rolesLoadWithin = 10 * time.Second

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
	return now.Sub(r.forbiddenSince) >= rolesLoadWithin
}
