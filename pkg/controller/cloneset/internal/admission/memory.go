// Package admission learns what the API server would do with a rollout, before any pod is drained for it.
//
// It dry-runs the creation of a pod of each revision and the update of one pod of each, gives the
// answers to the planner, and plans again until the plan raises no new question.
package admission

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// mostRounds bounds the plans of one sync.
const mostRounds = 8

// Memory holds the answers for one set's rollout. The zero value is ready for Follow.
// Wrote may be called from several goroutines at once; nothing else may.
type Memory struct {
	subject string
	// relied says that a plan has touched old pods, so that a refusal of the template matters.
	relied   bool
	unsteady bool
	// creations are by revision name, and updates by subject.
	creations, updates map[string]*answer

	mu sync.Mutex
	// failingSince has the updates whose real writes fail for causes that may pass, by subject.
	failingSince map[string]time.Time
}

// subjectOf identifies a template, with the claim templates that its revision remembers.
func subjectOf(r *revision.Revision) string {
	if r == nil {
		return "no revision"
	}
	return r.Name + string(r.UID) + r.Annotations[clonesetplan.ClaimTemplatesAnnotation]
}

// Follow forgets all answers if the update revision is a new one, and reports whether it is.
// It is nil if the template could not be stored.
func (m *Memory) Follow(update *revision.Revision) (changed bool) {
	if m.subject == subjectOf(update) {
		return false
	}
	m.subject, m.relied, m.unsteady = subjectOf(update), false, false
	m.creations, m.updates, m.failingSince = map[string]*answer{}, map[string]*answer{}, map[string]time.Time{}
	return true
}

// Plan returns a plan that rests on current answers. Call Follow first.
func (m *Memory) Plan(
	ctx context.Context, client corev1client.CoreV1Interface, snapshot clonesetplan.Snapshot, clock clock.PassiveClock,
) clonesetplan.Plan {
	for round := 1; ; round++ {
		plan := clonesetplan.Make(m.Inform(snapshot, clock.Now()), clock.Now())
		questions := plan.Questions()
		refusal := m.refusal(snapshot)
		m.relied = m.relied || plan.TouchesOldPods()
		asked := round < mostRounds && m.ask(ctx, client, snapshot, questions, clock)
		if asked || m.refusal(snapshot) != refusal {
			continue
		}
		plan.WakeAt = m.nextQuestion(questions, plan.WakeAt)
		return plan
	}
}

// Ask gets the answers that a rollout would need, even one that is paused or waits for its budget.
func (m *Memory) Ask(
	ctx context.Context, client corev1client.CoreV1Interface, snapshot clonesetplan.Snapshot, clock clock.PassiveClock,
) {
	m.relied = true
	snapshot.Set = snapshot.Set.DeepCopy()
	snapshot.Set.Spec.UpdateStrategy.Paused, snapshot.Set.Spec.UpdateStrategy.Partition = false, nil
	for range mostRounds {
		plan := clonesetplan.Make(m.Inform(snapshot, clock.Now()), clock.Now())
		questions := plan.Questions()
		questions.Due = true
		if !m.ask(ctx, client, snapshot, questions, clock) {
			return
		}
	}
}

// Unanswered says why a dry run has given neither a yes nor a no, or "".
func (m *Memory) Unanswered() string {
	for _, answers := range []map[string]*answer{m.creations, m.updates} {
		for _, key := range slices.Sorted(maps.Keys(answers)) {
			if a := answers[key]; a.err != nil && !apierror.Final(a.err) {
				return a.cause
			}
		}
	}
	return ""
}

// Inform returns the snapshot with what is known so far.
func (m *Memory) Inform(snapshot clonesetplan.Snapshot, now time.Time) clonesetplan.Snapshot {
	patience := clonesetplan.Patience(&snapshot.Set.Spec)
	known := clonesetplan.Admission{
		NewPods: map[string]*corev1.PodTemplateSpec{}, Unsteady: m.unsteady,
		Creations: map[string]clonesetplan.Objection{}, Updates: map[string]clonesetplan.Objection{},
	}
	for name, a := range m.creations {
		known.NewPods[name], known.Creations[name] = a.newPod, a.objection(patience, now)
	}
	for subject, a := range m.updates {
		if a.err != nil {
			known.Updates[subject] = a.objection(patience, now)
		}
	}
	snapshot.Admission, snapshot.Refusal = known, m.refusal(snapshot)
	return snapshot
}

func (m *Memory) refusal(snapshot clonesetplan.Snapshot) string {
	if a := m.creationOf(snapshot.Update); m.relied && a != nil && apierror.Final(a.err) {
		return cmp.Or(snapshot.Refusal, a.cause)
	}
	return snapshot.Refusal
}

func (m *Memory) creationOf(r *revision.Revision) *answer {
	if r == nil {
		return nil
	}
	return m.creations[r.Name]
}

// ask makes the dry runs that are due, and reports whether there were any.
// Creations go first, since the updates to try depend on their answers.
func (m *Memory) ask(
	ctx context.Context, client corev1client.CoreV1Interface, snapshot clonesetplan.Snapshot,
	questions clonesetplan.Questions, clock clock.PassiveClock,
) (asked bool) {
	for _, r := range questions.Revisions {
		a := m.creations[r.Name]
		// That an old revision's pod is refused only takes away a comparison.
		settled := a != nil && r != snapshot.Update && apierror.Final(a.err) && !questions.Due
		if a.isDue(questions.Due, clock.Now()) && !settled {
			newPod, err := tryCreation(ctx, client, snapshot.Set, r, clock.Now())
			m.recordCreation(r, newPod, trialPod, err, clock.Now())
			asked = true
		}
	}
	if asked {
		m.checkSteadiness(ctx, client, snapshot, questions.Revisions, clock.Now())
		return true
	}
	for _, trial := range questions.Trials {
		if m.updates[trial.Subject].isDue(questions.Due, clock.Now()) {
			m.recordTrial(trial, tryUpdate(ctx, client, snapshot.Set, trial), clock.Now())
			asked = true
		}
	}
	return asked
}

func entry(answers map[string]*answer, key string) *answer {
	if answers[key] == nil {
		answers[key] = &answer{}
	}
	return answers[key]
}

var trialPod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.InstanceIDLabel: clonesetplan.TrialID}}}

func (m *Memory) recordCreation(r *revision.Revision, newPod *corev1.PodTemplateSpec, sent *corev1.Pod, err error, now time.Time) {
	cause := ""
	if apierror.Final(err) {
		cause = "the API server refuses the pod or the claims of the template: " + WithoutPodName(sent, err)
	} else if err != nil {
		cause = "a dry run of a new pod fails: " + WithoutPodName(sent, err)
	}
	a := entry(m.creations, r.Name)
	a.record(err, cause, now)
	// An update that was tried without knowing the new pod may have been let off too lightly.
	if a.newPod == nil && newPod != nil {
		maps.DeleteFunc(m.updates, func(_ string, update *answer) bool { return update.err == nil })
	}
	// A passing failure must not make the planner forget the images that it is pulling.
	if newPod != nil || apierror.Final(err) {
		a.newPod = newPod
	}
}

// checkSteadiness builds the update revision's pod once more if admission seems to tell two revisions apart.
func (m *Memory) checkSteadiness(
	ctx context.Context, client corev1client.CoreV1Interface, snapshot clonesetplan.Snapshot, revisions []*revision.Revision, now time.Time,
) {
	update := m.creationOf(snapshot.Update)
	if update == nil || update.newPod == nil {
		return
	}
	for _, r := range revisions {
		old := m.creations[r.Name]
		if r == snapshot.Update || old == nil || old.newPod == nil {
			continue
		}
		if _, err := inplace.DefaultChange(old.newPod, update.newPod); err != nil {
			again, _ := tryCreation(ctx, client, snapshot.Set, snapshot.Update, now) // a failure proves nothing
			m.unsteady = again != nil && !equality.Semantic.DeepEqual(again.Spec, update.newPod.Spec)
			return
		}
	}
}

func updateCause(pod *corev1.Pod, err error) string {
	if apierror.Final(err) {
		return "the API server refuses the update: " + WithoutPodName(pod, err)
	}
	return "the update of a pod fails: " + WithoutPodName(pod, err)
}

func (m *Memory) recordTrial(trial clonesetplan.Trial, err error, now time.Time) {
	cause := ""
	if err != nil {
		cause = updateCause(trial.Pod, err)
	}
	entry(m.updates, trial.Subject).record(err, cause, now)
	// A full quota or a webhook that is down would stop the next pod too.
	if err != nil && !apierror.Final(err) && !apierror.Stale(err) && trial.Subject != trial.RevisionSubject {
		entry(m.updates, trial.RevisionSubject).record(err, cause, now)
	}
}

// nextQuestion adds the times at which answers must be renewed to a plan's wake-up.
func (m *Memory) nextQuestion(questions clonesetplan.Questions, planned time.Time) time.Time {
	var next timing.Alarm
	next.At(planned)
	add := func(a *answer, followedUp bool) {
		if a != nil && (questions.Due || (a.err != nil && followedUp)) {
			next.At(a.renewAt)
		}
	}
	for _, r := range questions.Revisions {
		a := m.creations[r.Name]
		add(a, a != nil && (subjectOf(r) == m.subject || !apierror.Final(a.err)))
	}
	for _, trial := range questions.Trials {
		add(m.updates[trial.Subject], true)
	}
	return next.Earliest()
}
