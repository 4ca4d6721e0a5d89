package admission

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

const (
	// answerLife is how long a rollout trusts an answer.
	answerLife = 10 * time.Minute
	// longestDelay is between two dry runs that meet an objection.
	longestDelay = time.Minute
)

// answer is the outcome of one dry run or failed write.
type answer struct {
	err   error
	cause string
	// newPod is set for a creation that was admitted.
	newPod *corev1.PodTemplateSpec
	// since is when objections began, and renewAt when to ask again; zero if only another template can change it.
	since, renewAt time.Time
	delay, penalty time.Duration
}

func (a *answer) record(err error, cause string, now time.Time) {
	if a.err == nil {
		a.since, a.delay = now, 0
	}
	a.err, a.cause = err, cause
	switch {
	case err == nil:
		a.renewAt = now.Add(answerLife)
	case apierror.FailsValidation(err):
		a.renewAt = time.Time{}
	default:
		a.delay = min(max(2*a.delay, time.Second), longestDelay)
		a.renewAt = now.Add(a.delay)
	}
}

// isDue reports whether to ask. An objection is always followed up; anything else only if the plan needs it.
func (a *answer) isDue(needed bool, now time.Time) bool {
	if a == nil {
		return needed
	}
	return (needed || a.err != nil) && !a.renewAt.IsZero() && !now.Before(a.renewAt)
}

func (a *answer) objection(patience time.Duration, now time.Time) clonesetplan.Objection {
	if a.err == nil {
		return clonesetplan.Objection{}
	}
	lasting := apierror.ExceedsQuota(a.err) || now.Sub(a.since) >= patience
	return clonesetplan.Objection{Cause: a.cause, Final: apierror.Final(a.err), Lasting: lasting}
}
