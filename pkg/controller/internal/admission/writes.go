package admission

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// writePatience is how long a pod's update may fail for passing causes before it is taken back.
const writePatience = 30 * time.Second

// writeBackoff spaces the attempts after a real write was refused. Dry runs may not show that refusal.
var writeBackoff = timing.Backoff{First: time.Minute, Longest: time.Hour}

// CreationRefused takes note of a real pod that validation refused.
func (m *Memory) CreationRefused(r *revision.Revision, pod *corev1.Pod, err error, now time.Time) {
	if subjectOf(r) != m.subject {
		return
	}
	m.reliedOn = true
	m.recordCreation(creation{revision: r, sent: pod, err: err}, now)
}

// Wrote takes the outcome of a real step of a pod's update. Once that is refused, or has failed for a
// while, the next plan ends the update, and no other pod is drained before a new dry run.
func (m *Memory) Wrote(pod *corev1.Pod, to string, err error, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	subject := rollout.PodSubject(pod, to)
	if err == nil {
		delete(m.failingSince, subject)
		return
	}
	if apierror.Stale(err) {
		return
	}
	if _, failing := m.failingSince[subject]; !failing {
		m.failingSince[subject] = now
	}
	mayPassSoon := !apierror.Final(err) && !apierror.ExceedsQuota(err)
	if mayPassSoon && now.Sub(m.failingSince[subject]) < writePatience {
		return
	}

	delete(m.failingSince, subject)
	m.creations.expireConsents(now)
	m.updates.expireConsents(now)
	a := m.updates.at(subject)
	a.record(err, updateCause(pod, err), now)
	if a.isRefusal() {
		a.writeDelay = writeBackoff.Next(a.writeDelay)
		a.renewAt = now.Add(a.writeDelay)
	}
}
