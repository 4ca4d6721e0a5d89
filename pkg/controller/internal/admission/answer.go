package admission

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// answerLife is how long a rollout trusts an answer.
const answerLife = 10 * time.Minute

// dryRunBackoff spaces the dry runs that meet an objection.
var dryRunBackoff = timing.Backoff{First: time.Second, Longest: time.Minute}

// answer is the outcome of one dry run or failed write.
type answer struct {
	err   error
	cause string
	// newPod is set for a creation that was admitted.
	newPod *corev1.PodTemplateSpec
	// since is when objections began.
	since time.Time
	// renewAt is when to ask again; zero if only another template can change the answer.
	renewAt time.Time
	// dryRunDelay and writeDelay are the last delays of dryRunBackoff and writeBackoff.
	dryRunDelay, writeDelay time.Duration
}

func (a *answer) record(err error, cause string, now time.Time) {
	if a.err == nil {
		a.since = now
		a.dryRunDelay = 0
	}
	a.err = err
	a.cause = cause
	switch {
	case err == nil:
		a.renewAt = now.Add(answerLife)
	case apierror.FailsValidation(err):
		a.renewAt = time.Time{}
	default:
		a.dryRunDelay = dryRunBackoff.Next(a.dryRunDelay)
		a.renewAt = now.Add(a.dryRunDelay)
	}
}

// isDue reports whether to ask. An objection is always followed up; anything else only if the plan needs it.
func (a *answer) isDue(needed bool, now time.Time) bool {
	if a == nil {
		return needed
	}
	expired := !a.renewAt.IsZero() && !now.Before(a.renewAt)
	return expired && (needed || a.err != nil)
}

// isRefusal reports whether there is an answer, and it is a final no.
func (a *answer) isRefusal() bool { return a != nil && apierror.Final(a.err) }

func (a *answer) objection(patience time.Duration, now time.Time) rollout.Objection {
	if a.err == nil {
		return rollout.Objection{}
	}
	lasting := apierror.ExceedsQuota(a.err) || now.Sub(a.since) >= patience
	return rollout.Objection{Cause: a.cause, Final: a.isRefusal(), Lasting: lasting}
}

// answers are by revision name or by subject.
type answers map[string]*answer

// at returns the answer to record in, which may be a new one.
func (all answers) at(key string) *answer {
	if all[key] == nil {
		all[key] = &answer{}
	}
	return all[key]
}

// expireConsents has every yes checked again before a plan relies on it.
func (all answers) expireConsents(now time.Time) {
	for _, a := range all {
		if a.err == nil {
			a.renewAt = now
		}
	}
}
