package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// progress is what the conditions Progressing, Reconciling and Stalled say.
type progress struct {
	stalled         bool
	reason, message string
}

func stalledBy(reason, message string) progress {
	return progress{stalled: true, reason: reason, message: message}
}

func (s *summary) progress(failures rollout.Failures) progress {
	if problem := s.badInput(); problem.Exists() {
		return stalledBy(problem.Reason, rollout.WithDetail(problem.Message, s.deadline.stall.Message))
	}
	if s.rolling() || s.handingOver {
		return s.rollingUpdate()
	}

	definite := cmp.Or(failures.Definite, s.blocked())
	cause := s.waitingFor()
	if failure := cmp.Or(definite, failures.Update); failure.Exists() {
		cause = "; " + s.deadline.stall.AddTo(failure.Message)
	}
	timedOut := "The rollout has timed out progressing"
	step, impasse := s.stepProgress(), s.canary.Impasse()
	switch {
	case step.stalled:
		return stalledBy(step.reason, step.message+cause)
	case s.deadline.returningTo != nil:
		rollback := "; pods are rolled back to revision " + s.deadline.returningTo.Name + " until the template changes"
		return stalledBy(v1alpha1.ReasonRolledBack, timedOut+rollback+cause)
	case definite.Exists():
		return stalledBy(definite.Reason, s.deadline.stall.AddTo(definite.Message))
	case impasse.Stalled && (s.deadline.exceeded || s.deadline.stalled):
		return stalledBy(impasse.Reason, impasse.Message+cause)
	case s.deadline.exceeded:
		return stalledBy(v1alpha1.ReasonProgressDeadlineExceeded, timedOut+cause)
	case s.deadline.stalled:
		return stalledBy(v1alpha1.ReasonPodStalled, s.deadline.stall.Message)
	case step.reason != "":
		return progress{reason: step.reason, message: step.message + cause}
	case s.complete() && !s.hasPodsToChange():
		return progress{reason: berthv1alpha1.ReasonComplete, message: "All pods are updated and available"}
	case s.paused():
		return progress{reason: berthv1alpha1.ReasonPaused, message: "The rollout is paused" + cause}
	default:
		return progress{reason: berthv1alpha1.ReasonUpdating, message: "The rollout is progressing" + cause}
	}
}

// stepProgress has no reason unless the rollout waits for its canary steps.
func (s *summary) stepProgress() progress {
	step := s.canary.Progress()
	if s.notInPlace != "" && s.canary.HoldsBack() && !step.Stalled {
		return stalledBy(berthv1alpha1.ReasonStepsNotPossible, "The steps need an update in place, but "+s.notInPlace+
			"; kubectl berth promote --full begins an ordinary rolling update, with no steps and no checks")
	}
	return progress{stalled: step.Stalled, reason: step.Reason, message: step.Message}
}

// badInput names what in the workload keeps Berth from updating its pods.
func (s *summary) badInput() rollout.Failure {
	if strategy := s.Workload.wrongStrategy; strategy != "" {
		message := "updateStrategy.type is " + strategy + ", not OnDelete, so Berth leaves the rollouts alone"
		return rollout.Failure{Reason: berthv1alpha1.ReasonInvalidStrategy, Message: message}
	}
	// A Deployment can do without a budget, unless pods in its one ReplicaSet are left to be brought back.
	needsBudget := s.Workload.Kind != apiobject.Deployment ||
		(s.hasPodsToChange() && !s.Workload.stopped() && !s.paused() && !s.rolling())
	noBudget := s.options.badBudget
	if s.options.limits.MaxUnavailable == 0 && s.hasPodsToChange() {
		const none = "the budget lets no pod be out of service without " + berthv1alpha1.MaxUnavailableAnnotation
		noBudget = cmp.Or(noBudget, none)
	}
	if noBudget == "" || !needsBudget {
		return rollout.Failure{}
	}
	return rollout.Failure{Reason: berthv1alpha1.ReasonInvalidBudget, Message: noBudget + ", so no pod is updated"}
}

func (s *summary) rollingUpdate() progress {
	if timeout := s.Workload.kind.(deployment).timeout(); timeout != "" && s.rolling() && s.Workload.Observed {
		return stalledBy(v1alpha1.ReasonProgressDeadlineExceeded, rollout.WithDetail(timeout, s.deadline.stall.Message))
	}
	message := rollout.WithDetail("The Deployment's own controller replaces the pods", s.whyRolling())
	return progress{reason: berthv1alpha1.ReasonRollingUpdate, message: message}
}

// blocked is what will not end by itself: a refused template, or the first such wait.
func (s *summary) blocked() rollout.Failure {
	if s.goal.Refusal != "" && s.hasPodsToChange() && !s.Workload.Held() {
		return rollout.Failure{Reason: v1alpha1.ReasonInvalidSpec, Message: s.goal.Refusal}
	}
	for _, wait := range s.waits {
		if wait.Failed {
			return rollout.Failure{Reason: wait.Reason, Message: wait.Message}
		}
	}
	return rollout.Failure{}
}

// waitingFor is the end of a message. It names the pod that the workload waits for, and whatever else it does.
func (s *summary) waitingFor() string {
	pending := ""
	for _, wait := range s.waits {
		pending = cmp.Or(pending, wait.Message)
	}
	if missing := s.desired - len(s.staying); missing > 0 {
		creation := fmt.Sprintf("the %s's controller to create %d of %d pods", s.Workload.Kind, missing, s.desired)
		pending = cmp.Or(pending, creation)
	}
	causes := slices.DeleteFunc([]string{s.deadline.stall.Message, pending}, func(c string) bool { return c == "" })
	if len(causes) == 0 {
		return ""
	}
	return "; waiting for " + strings.Join(causes, ", and for ")
}
