package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// summary describes the snapshot, not the state that the plan's actions lead to.
type summary struct {
	*facts
	goal     *rollout.Goal
	deadline deadline
	waits    []rollout.Wait
	// notInPlace says why a held Deployment goes to its own controller, and handingOver that it does so now.
	notInPlace  string
	handingOver bool
}

// Status returns the status to store, given how the actions went.
func (p *Plan) Status(failures rollout.Failures) berthv1alpha1.RolloutStateStatus {
	s := &p.summary
	status := berthv1alpha1.RolloutStateStatus{
		WorkloadGeneration:       s.Workload.GetGeneration(),
		DesiredReplicas:          int32(s.desired),
		Replicas:                 s.counts.Replicas,
		ReadyReplicas:            s.counts.Ready,
		AvailableReplicas:        s.counts.Available,
		UpdatedReplicas:          s.counts.Updated,
		UpdatedAvailableReplicas: s.counts.UpdatedAvailable,
		UpdateRevision:           nameOf(s.workload.Revisions.Template),
		LastAvailableRevision:    s.Status.LastAvailableRevision,
		LastProgressTime:         s.deadline.lastProgress,
		Configuration:            s.workload.Configuration.Status(s.active),
		Canary:                   s.canary.Status(),
		NotInPlace:               apiobject.ClipMessage(s.whyRolling()),
	}
	if s.complete() && s.desired > 0 {
		status.LastAvailableRevision = status.UpdateRevision
	}
	if s.deadline.returningTo != nil {
		status.RolledBackRevision = status.UpdateRevision
	}
	status.Conditions = s.conditions(s.progress(failures))
	return status
}

// whyRolling says why a Deployment's template is, or was, left to an ordinary rolling update; or "".
func (s *summary) whyRolling() string {
	sameTemplate := nameOf(s.workload.Revisions.Template) == s.Status.UpdateRevision
	switch {
	case s.Workload.Held() && s.canary.HoldsBack():
		return ""
	case s.Workload.Held():
		return s.notInPlace
	case sameTemplate && s.Status.NotInPlace != "":
		return s.Status.NotInPlace
	case !s.rolling():
		return ""
	case s.hasOldReplicaSet:
		return "it was not held when its template changed, or was resumed since. " +
			"To be held it needs Berth's admission policies"
	case s.Status.LastAvailableRevision == "":
		return podsFromBeforeOptIn
	default:
		return ""
	}
}

func (s *summary) conditions(p progress) (conditions []metav1.Condition) {
	add := func(conditionType string, status metav1.ConditionStatus, reason, message string) {
		since := apiobject.Timestamp(s.now)
		stored := meta.FindStatusCondition(s.Status.Conditions, conditionType)
		if stored != nil && stored.Status == status {
			since = stored.LastTransitionTime
		}
		conditions = append(conditions, metav1.Condition{
			Type:               conditionType,
			Status:             status,
			Reason:             reason,
			Message:            apiobject.ClipMessage(message),
			LastTransitionTime: since,
		})
	}
	switch {
	case p.stalled:
		add(berthv1alpha1.ConditionProgressing, metav1.ConditionFalse, p.reason, p.message)
		add(berthv1alpha1.ConditionStalled, metav1.ConditionTrue, p.reason, p.message)
	case p.reason == berthv1alpha1.ReasonComplete:
		add(berthv1alpha1.ConditionProgressing, metav1.ConditionTrue, p.reason, p.message)
	default:
		add(berthv1alpha1.ConditionProgressing, metav1.ConditionTrue, p.reason, p.message)
		add(berthv1alpha1.ConditionReconciling, metav1.ConditionTrue, p.reason, p.message)
	}
	if problems := s.canary.WithProblem(s.options.problems); len(problems) > 0 {
		const invalid = berthv1alpha1.ConditionInvalidAnnotation
		add(invalid, metav1.ConditionTrue, invalid, strings.Join(problems, "; "))
	}
	if message := s.missingPolicy(); message != "" {
		const missing = berthv1alpha1.ConditionNoAdmissionPolicy
		add(missing, metav1.ConditionTrue, missing, message)
	}
	if problem := s.workload.Configuration.Problem(); problem != "" {
		const unavailable = berthv1alpha1.ConditionConfigurationUnavailable
		add(unavailable, metav1.ConditionTrue, unavailable, problem)
	}
	return conditions
}

// missingPolicy goes by the newest pod. With no pod to go by, the last finding stands.
func (s *summary) missingPolicy() string {
	optedIn := s.active.Filter(func(pod *rollout.Pod) bool { return !isPending(pod.Pod) })
	missing := meta.IsStatusConditionTrue(s.Status.Conditions, berthv1alpha1.ConditionNoAdmissionPolicy)
	if len(optedIn) > 0 {
		newest := slices.MinFunc(optedIn, func(a, b *rollout.Pod) int { return rollout.YoungerFirst(a.Pod, b.Pod) })
		missing = !podstate.HasGate(newest.Pod, v1alpha1.InPlaceUpdateReady)
	}
	if !missing {
		return ""
	}
	const finding = "The newest pod has no readiness gate, so Berth's admission policies were not in force for it. "
	if s.Workload.Kind == apiobject.Deployment {
		return finding + "Without them, a change of the template is an ordinary rolling update"
	}
	return finding + "Without them, pods are updated within the budget but are not drained first"
}
