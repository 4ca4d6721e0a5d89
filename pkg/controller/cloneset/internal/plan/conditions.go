package plan

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Status returns the status to store, given how the actions went.
func (p *Plan) Status(failures rollout.Failures) v1alpha1.CloneSetStatus {
	s := &p.summary
	failures = p.withPlannedFailures(failures)
	status := s.status

	// A template that has never given a pod is nothing to go back to.
	if s.set.Status.CurrentRevision == "" && status.Replicas == 0 && failures.Scale.Exists() {
		status.CurrentRevision = ""
	}
	for _, condition := range s.conditions(failures) {
		status.Conditions = append(status.Conditions, s.set.withTimes(condition))
	}
	return status
}

// ScaleLimited says why pods are missing on purpose, or "".
func (p *Plan) ScaleLimited() string { return p.summary.scaleLimited }

// withPlannedFailures adds what the plan knew would fail, and so did not try.
func (p *Plan) withPlannedFailures(failures rollout.Failures) rollout.Failures {
	s := &p.summary
	failures.Update = cmp.Or(failures.Update, s.blocked)
	failures.Definite = cmp.Or(failures.Definite, s.blocked)
	if s.set.snapshot.Refusal == "" {
		return failures
	}
	failures.Definite = rollout.Failure{Reason: v1alpha1.ReasonInvalidSpec, Message: s.set.snapshot.Refusal}
	if int(s.status.Replicas) < s.set.limits.Replicas && len(p.Creations) == 0 {
		failures.Scale = failures.Definite
	} else {
		failures.Update = failures.Definite
	}
	return failures
}

type condition = v1alpha1.CloneSetCondition

func (s *summary) conditions(failures rollout.Failures) []condition {
	progress := s.progress(failures)
	progressing := trueCondition(v1alpha1.CloneSetConditionProgressing, progress.reason, progress.message)
	if progress.state == stateStalled {
		progressing.Status = corev1.ConditionFalse
	}
	conditions := []condition{s.availableCondition(), progressing}
	add := func(conditionType v1alpha1.CloneSetConditionType, reason, message string) {
		conditions = append(conditions, trueCondition(conditionType, reason, message))
	}

	// kstatus takes whichever of these two comes first, so they never exist together.
	if progress.state == stateReconciling {
		add(v1alpha1.CloneSetConditionReconciling, progress.reason, progress.message)
	}
	if progress.state == stateStalled {
		add(v1alpha1.CloneSetConditionStalled, progress.reason, progress.message)
	}
	if failures.Scale.Exists() {
		add(v1alpha1.CloneSetConditionFailedScale, failures.Scale.Reason, failures.Scale.Message)
	}
	if failures.Update.Exists() {
		add(v1alpha1.CloneSetConditionFailedUpdate, failures.Update.Reason, failures.Update.Message)
	}
	if problems := s.canary.WithProblem(s.set.options.problems); len(problems) > 0 {
		add(v1alpha1.CloneSetConditionInvalidAnnotation, "InvalidAnnotation", strings.Join(problems, "; "))
	}
	if problem := s.set.workload.Configuration.Problem(); problem != "" {
		const unavailable = berthv1alpha1.ConditionConfigurationUnavailable
		add(unavailable, unavailable, problem)
	}
	return conditions
}

// availableCondition asks for one pod even if maxUnavailable would do without.
func (s *summary) availableCondition() condition {
	limits := s.set.limits
	needed := max(limits.Replicas-limits.MaxUnavailable, min(limits.Replicas, 1))
	if int(s.status.AvailableReplicas) >= needed {
		return trueCondition(v1alpha1.CloneSetConditionAvailable,
			v1alpha1.ReasonMinimumReplicasAvailable, "CloneSet has minimum availability")
	}
	return condition{
		Type:    v1alpha1.CloneSetConditionAvailable,
		Status:  corev1.ConditionFalse,
		Reason:  v1alpha1.ReasonMinimumReplicasUnavailable,
		Message: fmt.Sprintf("CloneSet needs %d available pods", needed),
	}
}

func trueCondition(conditionType v1alpha1.CloneSetConditionType, reason, message string) condition {
	return condition{
		Type:    conditionType,
		Status:  corev1.ConditionTrue,
		Reason:  reason,
		Message: apiobject.ClipMessage(message),
	}
}

// withTimes completes a condition, keeping the stored one's times for what has not changed.
func (s *set) withTimes(next condition) condition {
	next.ObservedGeneration = s.Generation
	next.LastUpdateTime = apiobject.Timestamp(s.now)
	next.LastTransitionTime = apiobject.Timestamp(s.now)

	stored := s.Status.Condition(next.Type)
	if stored == nil || stored.Status != next.Status {
		return next
	}
	// The condition that the CRD gives a new set has no times.
	if !stored.LastTransitionTime.IsZero() {
		next.LastTransitionTime = stored.LastTransitionTime
	}
	if stored.Reason == next.Reason && !stored.LastUpdateTime.IsZero() {
		next.LastUpdateTime = stored.LastUpdateTime
	}
	return next
}
