package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// TrialID is the instance ID of the pod in a dry run. No real ID has a vowel.
const TrialID = "trial"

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

// inquiry gathers a pass's questions.
type inquiry struct {
	due       bool
	revisions map[string]*revision.Revision
	trials    map[string]Trial
}

// Questions returns what to ask the API server, in a fixed order.
func (p *Plan) Questions() Questions {
	q := Questions{Due: p.inquiry.due || p.TouchesOldPods()}
	for _, name := range slices.Sorted(maps.Keys(p.inquiry.revisions)) {
		q.Revisions = append(q.Revisions, p.inquiry.revisions[name])
	}
	for _, subject := range slices.Sorted(maps.Keys(p.inquiry.trials)) {
		q.Trials = append(q.Trials, p.inquiry.trials[subject])
	}
	return q
}

// newPodOf returns what admission makes of a revision's pod, or nil, and notes that the plan rests on that.
func (p *planner) newPodOf(r *revision.Revision) *corev1.PodTemplateSpec {
	if r == nil || r.Template == nil {
		return nil
	}
	p.plan.inquiry.revisions[r.Name] = r
	return p.Admission.NewPods[r.Name]
}

// admittedImagesOf maps containers to the images that admission puts in the place of the revision's.
func (p *planner) admittedImagesOf(r *revision.Revision) map[string]string {
	newPod := p.Admission.NewPods[r.Name]
	if newPod == nil || r.Template == nil {
		return nil
	}
	images, known := p.admitted[r]
	if known {
		return images
	}
	images = map[string]string{}
	for _, container := range podstate.LongRunning(&r.Template.Spec) {
		if admitted := podstate.Container(&newPod.Spec, container.Name); admitted != nil && admitted.Image != container.Image {
			images[container.Name] = admitted.Image
		}
	}
	p.admitted[r] = images
	return images
}

// proposeTrial offers the pod for a dry run of its update. Of several for one subject, the first by name is tried.
func (p *planner) proposeTrial(subject string, m *member, r *route) {
	if earlier, found := p.plan.inquiry.trials[subject]; found && earlier.Pod.Name < m.Name {
		return
	}
	rewritten := slices.ContainsFunc(podstate.LongRunning(&m.revision.Template.Spec), func(c *corev1.Container) bool {
		_, changes := r.change.Images[c.Name]
		live := podstate.Container(&m.Spec, c.Name)
		return changes && live != nil && live.Image != c.Image && !m.updating()
	})
	p.plan.inquiry.trials[subject] = Trial{
		Subject: subject, RevisionSubject: r.subject, Pod: m.Pod, Target: p.target(p.Update, r.change),
		NewPodKnown: p.Admission.NewPods[p.Update.Name] != nil, Rewritten: rewritten,
	}
}

// objectionTo returns what stands against this pod's update. A pod that has met an objection is tried on its own.
func (p *planner) objectionTo(m *member, r *route) Objection {
	p.proposeTrial(r.subject, m, r)
	if len(p.Admission.Updates) == 0 {
		return Objection{}
	}
	subject := PodSubject(m.Pod, p.Update.Name)
	own, objected := p.Admission.Updates[subject]
	if objected {
		p.proposeTrial(subject, m, r)
	}
	return cmp.Or(own, p.Admission.Updates[r.subject])
}

// waitsForAdmission reports whether the API server has yet to say how this update would go, and tells the status.
func (p *planner) waitsForAdmission(r *route) bool {
	objection, reason := r.hold, v1alpha1.ReasonFailedUpdatePodInPlace
	// A final objection to the template is the set's Refusal. One to a rollback's target rules out only new pods.
	if creation := p.Admission.Creations[p.Update.Name]; creation.Cause != "" && (!creation.Final || r.method == replace) {
		objection, reason = creation, v1alpha1.ReasonFailedCreate
	}
	switch {
	case objection.Cause == "":
		return false
	case objection.Final || objection.Lasting:
		p.block(reason, objection.Cause)
	default:
		p.plan.conditions.pending = cmp.Or(p.plan.conditions.pending, "the API server: "+objection.Cause)
	}
	return true
}
