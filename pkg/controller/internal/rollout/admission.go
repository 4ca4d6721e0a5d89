package rollout

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// TrialID is the instance ID of the pod in a dry run. No real ID has a vowel.
const TrialID = "trial"

// InstanceID returns what tells the pod's name from those of its workload's other pods.
func InstanceID(pod *corev1.Pod) string {
	if id, found := pod.Labels[v1alpha1.InstanceIDLabel]; found {
		return id
	}
	return pod.Name[strings.LastIndex(pod.Name, "-")+1:]
}

// Admission is what dry runs and failed writes have shown. The zero value knows nothing.
type Admission struct {
	// NewPods has, by revision name, a new pod as admission leaves it. A full quota keeps that hidden.
	NewPods map[string]*corev1.PodTemplateSpec
	// Unsteady says that admission builds a different pod each time, so that comparing two proves nothing.
	Unsteady bool
	// Creations are the objections to a new pod, by revision name.
	Creations map[string]Objection
	// Updates are the objections to an in-place update, by Trial.Subject.
	Updates map[string]Objection
}

// Answerer has made dry runs.
type Answerer interface {
	// Answers reports an objection as a failure once it has lasted for patience.
	Answers(patience time.Duration) Admission
	// Refusal says why the template cannot be rolled out, or "".
	Refusal() string
}

// Objection is why the API server did not take a write. The zero value is none.
type Objection struct {
	Cause string
	// Final says that it refuses the write for what it is. Any other objection may pass.
	Final bool
	// Lasting says that one which may pass is now to be reported as a failure.
	Lasting bool
}

// Trial is an in-place update to try in a dry run.
type Trial struct {
	// Subject says whom the answer covers: the one pod, or all of its revision.
	Subject string
	// RevisionSubject is the subject that covers all of the pod's revision.
	RevisionSubject string
	Pod             *corev1.Pod
	Target          inplace.Target
	// NewPodKnown says that Target has the images that admission gives a new pod.
	NewPodKnown bool
	// Rewritten says that the pod's images are not those of its own revision.
	Rewritten bool
}

// PodSubject is the subject of one pod's update.
func PodSubject(pod *corev1.Pod, to string) string { return string(pod.UID) + " to " + to }

// Questions are what a plan rests on without knowing for sure.
type Questions struct {
	// Due says that they must be answered before the plan is carried out.
	Due       bool
	Revisions []*revision.Revision
	Trials    []Trial
}

// Inquiry gives one plan admission's answers, and keeps track of which ones the plan has looked for.
// Those are its questions, so a dry run is made only for what some decision rests on.
type Inquiry struct {
	answers Admission

	due       bool
	revisions map[string]*revision.Revision
	trials    map[string]Trial
	// images caches admittedImages.
	images map[*revision.Revision]map[string]string
}

// NewInquiry starts with no questions.
func NewInquiry(answers Admission) *Inquiry {
	return &Inquiry{
		answers:   answers,
		revisions: map[string]*revision.Revision{},
		trials:    map[string]Trial{},
		images:    map[*revision.Revision]map[string]string{},
	}
}

// Questions returns what to ask the API server, in a fixed order.
func (q *Inquiry) Questions() Questions {
	questions := Questions{Due: q.due}
	for _, name := range slices.Sorted(maps.Keys(q.revisions)) {
		questions.Revisions = append(questions.Revisions, q.revisions[name])
	}
	for _, subject := range slices.Sorted(maps.Keys(q.trials)) {
		questions.Trials = append(questions.Trials, q.trials[subject])
	}
	return questions
}

// insist makes the questions due, whether or not the plan touches a pod.
func (q *Inquiry) insist() { q.due = true }

// restOn notes that the plan rests on what admission makes of a revision's pod.
func (q *Inquiry) restOn(r *revision.Revision) {
	if hasTemplate(r) {
		q.revisions[r.Name] = r
	}
}

// askNewPod returns what admission makes of a revision's pod, or nil if that is not known.
func (q *Inquiry) askNewPod(r *revision.Revision) *corev1.PodTemplateSpec {
	if !hasTemplate(r) {
		return nil
	}
	q.restOn(r)
	return q.answers.NewPods[r.Name]
}

// wantsTrial reports whether the pod is the one to try for a subject. Of several, that is the first by name.
func (q *Inquiry) wantsTrial(subject string, pod *Pod) bool {
	earlier, found := q.trials[subject]
	return !found || pod.Name <= earlier.Pod.Name
}

// admittedImages maps containers to the images that admission puts in the place of the revision's.
func (q *Inquiry) admittedImages(r *revision.Revision) map[string]string {
	if !hasTemplate(r) || q.answers.NewPods[r.Name] == nil {
		return nil
	}
	if images, known := q.images[r]; known {
		return images
	}
	images := map[string]string{}
	for _, container := range podstate.LongRunning(&r.Template.Spec) {
		admitted := podstate.Container(&q.answers.NewPods[r.Name].Spec, container.Name)
		if admitted != nil && admitted.Image != container.Image {
			images[container.Name] = admitted.Image
		}
	}
	q.images[r] = images
	return images
}

// Unanswered says why the dry run of the revision's new pod has given neither a yes nor a no, or "". R may be nil.
func (a Admission) Unanswered(r *revision.Revision) string {
	if r == nil || a.Creations[r.Name].Final {
		return ""
	}
	return a.Creations[r.Name].Cause
}
