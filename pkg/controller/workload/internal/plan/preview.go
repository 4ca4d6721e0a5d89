package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/forecast"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// ForPreview takes a snapshot with all of a workload's revisions, and leaves it with those that the controller would
// have once it and the workload's own controller had stored the templates.
func (s Snapshot) ForPreview() Snapshot {
	if s.Workload.optsIn() {
		lacksLabel := func(r *revision.Revision) bool { return !HasInPlaceLabel(r) }
		s.History = slices.DeleteFunc(slices.Clone(s.History), lacksLabel)
	}
	for _, rs := range activeOf(s.ReplicaSets) {
		if template := comparableTemplate(&rs.Spec.Template); s.History.Holding(template, "") == nil {
			s.History = s.History.With(forecast.NextRevision(s.History, rs.Name, template))
		}
	}
	if s.Update() == nil {
		planned := forecast.NextRevision(s.History, s.Workload.GetName()+"-planned", s.Workload.storedTemplate())
		s.History = s.History.With(planned)
	}
	return s
}

// storedTemplate is the template as a revision holds it.
func (w Workload) storedTemplate() *corev1.PodTemplateSpec {
	if w.Kind == apiobject.Deployment {
		return comparableTemplate(w.Template)
	}
	return podtemplate.Defaulted(w.Template)
}

func (w Workload) optsIn() bool { return berthv1alpha1.OptsIn(w.Template) }

// Complete reports whether the workload has its pods, all updated and available, and nothing else is to come.
func (p *Plan) Complete() bool { return p.summary.complete() && !p.summary.hasPodsToChange() }

// Report describes the active pods, by name. Unlike the controller's plans, this one may have been given pods without
// the label berth.dev/in-place, and a workload that has not opted in.
func (p *Plan) Report() (reports []forecast.PodReport) {
	s := &p.summary
	cause := s.whyLeftToController()
	for _, pod := range slices.SortedFunc(slices.Values(s.active), rollout.ByName) {
		stays := s.stays(pod) && s.desired > 0
		report := forecast.ReportOn(p.rollout, pod, stays)
		report.Revision = pod.RevisionName()
		switch {
		case cause != "" && stays && s.controllerReplaces(pod):
			report.Next = forecast.Replacement(cause)
		case cause != "", !s.Workload.optsIn():
			report.Next = nil
		case report.Next != nil && isFromBeforeOptIn(pod):
			report.Next = forecast.Replacement(fromBeforeOptIn)
		}
		reports = append(reports, report)
	}
	return reports
}

func isFromBeforeOptIn(pod *rollout.Pod) bool { return !HasInPlaceLabel(pod) || isPending(pod.Pod) }

// whyLeftToController says why any old pod is replaced by the workload's own controller, or "".
func (s *summary) whyLeftToController() string {
	w := s.Workload
	onDelete := w.Kind != apiobject.Deployment && w.wrongStrategy == ""
	switch {
	case onDelete:
		return ""
	case !w.optsIn():
		return "it has not opted in"
	case w.wrongStrategy != "":
		return "updateStrategy.type is " + w.wrongStrategy + ", not OnDelete"
	case w.Held():
		return cmp.Or(s.notInPlace, s.whyNotHeld())
	case !s.rolling():
		return ""
	case s.staying.Any(isFromBeforeOptIn):
		return podsFromBeforeOptIn
	default:
		return cmp.Or(s.whyRolling(), "an earlier rolling update has not finished")
	}
}

// whyNotHeld doubts a hold that a preview has only supposed, if a dry run gives a new pod no readiness gate.
func (s *summary) whyNotHeld() string {
	newPod := s.Admission.NewPods[nameOf(s.workload.Revisions.Template)]
	if newPod == nil || podstate.HasGate(&corev1.Pod{Spec: newPod.Spec}, v1alpha1.InPlaceUpdateReady) {
		return ""
	}
	return "Berth's admission policies are not in force"
}

// controllerReplaces reports whether a rolling update by the workload's own controller reaches the pod.
func (f *facts) controllerReplaces(pod *rollout.Pod) bool {
	switch kind := f.Workload.kind.(type) {
	case deployment:
		// That controller knows nothing of an update in place.
		return f.isOld(pod) || f.replicaSets.of(pod.Pod).revision != f.workload.Revisions.Template
	case statefulSet:
		return f.isOld(pod) && ordinalOf(pod) >= kind.firstOrdinal()+kind.partition()
	default:
		return f.isOld(pod)
	}
}

// Outlook is what a workload's spec does to its pods.
type Outlook struct {
	forecast.Rollout
	// NotInPlace says why the workload's own controller replaces pods. There are then no waves.
	NotInPlace string
	// Held says why old pods are left as they are.
	Held string
	// Problems name the annotations that have bad values.
	Problems []string
}

// Forecast works out the rollout of a snapshot's spec, up to most waves. A pause stops the waves, and hides no route.
func Forecast(s Snapshot, now time.Time, most int) Outlook {
	resumed := Make(s.Resumed(), now)
	outlook := Outlook{
		Held:     whyOldPodsStay(gatherFacts(s, now), &resumed.summary),
		Problems: readOptions(s.Workload).problems,
	}
	outlook.Pods = resumed.Report()
	outlook.Canary = resumed.Canary.Status()
	if slices.ContainsFunc(outlook.Pods, func(pod forecast.PodReport) bool { return pod.Next != nil }) {
		outlook.NotInPlace = resumed.summary.whyLeftToController()
	}
	if outlook.NotInPlace == "" {
		workload := newForecastWorkload(s, now)
		outlook.Waves, outlook.Truncated = forecast.Waves(workload, resumed.Canary, s.Pods, now, most)
	}
	return outlook
}

// HasOldPods reports whether any pod that stays runs another template than the workload's.
func (s Snapshot) HasOldPods(now time.Time) bool { return gatherFacts(s, now).hasOldPods() }

// whyOldPodsStay takes the facts as they are, and the summary of a plan without any pause.
func whyOldPodsStay(f *facts, resumed *summary) string {
	w := f.Workload
	switch {
	case !f.hasPodsToChange():
		return ""
	case f.paused() && (w.stopped() || (w.optsIn() && resumed.whyLeftToController() == "")):
		return "the " + string(w.Kind) + " is paused, so no update starts"
	case resumed.stepProgress().reason == berthv1alpha1.ReasonStepsNotPossible:
		return resumed.stepProgress().message
	case resumed.whyLeftToController() != "":
		return ""
	case !w.optsIn():
		return "updateStrategy.type is OnDelete, so only new pods get the template"
	case resumed.goal.Reason == rollout.AutoRollback:
		return "this template was rolled back, so the pods stay on revision " + resumed.goal.Target.Name
	default:
		return resumed.badInput().Message
	}
}
