package apierror

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestForbiddenIsFinalOnlyIfItLasts(t *testing.T) {
	var refusals Refusals
	start := time.Now()
	for _, attempt := range []struct {
		name      string
		err       error
		after     time.Duration
		wantFinal bool
	}{
		{name: "forbidden for the first time", err: forbidden("no role")},
		{name: "accepted", after: time.Second},
		{name: "forbidden anew", err: forbidden("no role"), after: rolesLoadWithin},
		{name: "still forbidden", err: forbidden("no role"), after: 2 * rolesLoadWithin, wantFinal: true},
		{name: "refused otherwise", err: apierrors.NewBadRequest("no"), wantFinal: true},
	} {
		if final := refusals.Final(attempt.err, start.Add(attempt.after)); final != attempt.wantFinal {
			t.Errorf("%s: final is %v", attempt.name, final)
		}
	}
}
