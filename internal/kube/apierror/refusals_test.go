package apierror

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestForbiddenIsFinalOnlyIfItLasts(t *testing.T) {
	var r Refusals
	forbidden, start := apierrors.NewForbidden(corev1.Resource("pods"), "a", errors.New("no role")), time.Now()
	for i, step := range []struct {
		err   error
		after time.Duration
		final bool
	}{{forbidden, 0, false}, {nil, time.Second, false}, {forbidden, rolesLoadWithin, false}, {forbidden, 2 * rolesLoadWithin, true}, {apierrors.NewBadRequest("no"), 0, true}} {
		if r.Final(step.err, start.Add(step.after)) != step.final {
			t.Errorf("attempt %d", i)
		}
	}
}
