package admission

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/pod/revision"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

const (
	// longestPenalty is between two attempts after a real write was refused. Dry runs may not show that refusal.
	longestPenalty = time.Hour
	// writePatience is how long a pod's update may fail for passing causes before it is taken back.
	writePatience = 30 * time.Second
)

// CreationRefused takes note of a real pod that validation refused.
func (m *Memory) CreationRefused(r *revision.Revision, pod *corev1.Pod, err error, now time.Time) {
	if subjectOf(r) == m.subject {
		m.relied = true
		m.recordCreation(r, nil, pod, err, now)
	}
}

// Wrote takes the outcome of a real step of a pod's update. Once that is refused, or has failed for a
// while, the next plan ends the update, and no other pod is drained before a new dry run.
func (m *Memory) Wrote(pod *corev1.Pod, to string, err error, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	subject := clonesetplan.PodSubject(pod, to)
	if err == nil {
		delete(m.failingSince, subject)
		return
	}
	if apierror.Stale(err) {
		return
	}
	since, failing := m.failingSince[subject]
	if !failing {
		since, m.failingSince[subject] = now, now
	}
	if !apierror.Final(err) && !apierror.ExceedsQuota(err) && now.Sub(since) < writePatience {
		return
	}
	delete(m.failingSince, subject)
	for _, answers := range []map[string]*answer{m.creations, m.updates} {
		for _, a := range answers {
			if a.err == nil {
				a.renewAt = now
			}
		}
	}
	a := entry(m.updates, subject)
	a.record(err, updateCause(pod, err), now)
	if apierror.Final(err) {
		a.penalty = min(max(2*a.penalty, longestDelay), longestPenalty)
		a.renewAt = now.Add(a.penalty)
	}
}
