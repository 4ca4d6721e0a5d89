// Package admission learns what the API server would do with a rollout, before any pod is drained for it.
//
// A plan says which answers it rests on. A Check dry-runs what is missing: the creation of a pod of each revision,
// and the update of one pod of each. The caller plans again until there is no new answer. A Memory keeps the answers
// from one sync to the next.
package admission

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Memory holds the answers for one workload's rollout. The zero value is ready for Follow.
// Wrote may be called from several goroutines at once; nothing else may.
type Memory struct {
	// subject identifies the update revision that the answers are for, and claims the claim templates beside it.
	subject, claims string
	// reliedOn says that a plan has touched old pods, so that a refusal of the template matters.
	reliedOn bool
	// unsteady says that admission builds a different pod each time.
	unsteady  bool
	creations answers
	updates   answers

	mu sync.Mutex
	// failingSince has the updates whose real writes fail for causes that may pass, by subject.
	failingSince map[string]time.Time
}

func subjectOf(r *revision.Revision) string {
	if r == nil {
		return "no revision"
	}
	return r.Name + string(r.UID)
}

// Follow forgets all answers if the update revision or the text of the claim templates is new, and reports whether
// one is. That revision is nil if the template could not be stored.
func (m *Memory) Follow(update *revision.Revision, claimTemplates string) (changed bool) {
	if m.subject == subjectOf(update) && m.claims == claimTemplates {
		return false
	}
	*m = Memory{
		subject:      subjectOf(update),
		claims:       claimTemplates,
		creations:    answers{},
		updates:      answers{},
		failingSince: map[string]time.Time{},
	}
	return true
}

// Unanswered says why a dry run has given neither a yes nor a no, or "".
func (m *Memory) Unanswered() string {
	for _, all := range []answers{m.creations, m.updates} {
		for _, key := range slices.Sorted(maps.Keys(all)) {
			if a := all[key]; a.err != nil && !a.isRefusal() {
				return a.cause
			}
		}
	}
	return ""
}

// known returns the answers in the planner's form.
func (m *Memory) known(patience time.Duration, now time.Time) rollout.Admission {
	known := rollout.Admission{
		NewPods:   map[string]*corev1.PodTemplateSpec{},
		Unsteady:  m.unsteady,
		Creations: map[string]rollout.Objection{},
		Updates:   map[string]rollout.Objection{},
	}
	for name, a := range m.creations {
		known.NewPods[name] = a.newPod
		known.Creations[name] = a.objection(patience, now)
	}
	for subject, a := range m.updates {
		if a.err != nil {
			known.Updates[subject] = a.objection(patience, now)
		}
	}
	return known
}

// refusalOf says why the update revision cannot be rolled out, or "".
func (m *Memory) refusalOf(update *revision.Revision) string {
	if a := m.creationOf(update); m.reliedOn && a.isRefusal() {
		return a.cause
	}
	return ""
}

func (m *Memory) creationOf(r *revision.Revision) *answer {
	if r == nil {
		return nil
	}
	return m.creations[r.Name]
}

// newPodOf returns nil unless a dry run has shown the revision's pod.
func (m *Memory) newPodOf(r *revision.Revision) *corev1.PodTemplateSpec {
	if a := m.creationOf(r); a != nil {
		return a.newPod
	}
	return nil
}

// creation is the outcome of an attempt to create a pod.
type creation struct {
	revision *revision.Revision
	sent     *corev1.Pod
	// newPod is the pod as admission leaves it, or nil.
	newPod *corev1.PodTemplateSpec
	err    error
}

func (m *Memory) recordCreation(c creation, now time.Time) {
	a := m.creations.at(c.revision.Name)
	a.record(c.err, creationCause(c.sent, c.err), now)
	// An update that was tried without knowing the new pod may have been let off too lightly.
	if a.newPod == nil && c.newPod != nil {
		maps.DeleteFunc(m.updates, func(_ string, update *answer) bool { return update.err == nil })
	}
	// A passing failure must not make the planner forget the images that it is pulling.
	if c.newPod != nil || apierror.Final(c.err) {
		a.newPod = c.newPod
	}
}

func (m *Memory) recordTrial(trial rollout.Trial, err error, now time.Time) {
	cause := updateCause(trial.Pod, err)
	m.updates.at(trial.Subject).record(err, cause, now)
	// A full quota or a webhook that is down would stop the next pod too.
	stopsOthers := err != nil && !apierror.Final(err) && !apierror.Stale(err)
	if stopsOthers && trial.Subject != trial.RevisionSubject {
		m.updates.at(trial.RevisionSubject).record(err, cause, now)
	}
}
