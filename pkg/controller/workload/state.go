package workload

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rolloutstate"
)

func (s *workloadSync) newKeeper() *rolloutstate.Keeper {
	return &rolloutstate.Keeper{
		States:   s.states,
		Workload: s.workload.Object,
		Kind:     s.workload.Kind,
		Ledger:   s.memory.writes.states,
		Statuses: s.statuses,
		Ticket:   &s.memory.status,
		Events:   s.events,
	}
}

func (s *workloadSync) updateStatus(ctx context.Context, status berthv1alpha1.RolloutStateStatus) error {
	replaced, err := s.state.Write(ctx, status, &s.wake)
	if replaced != nil {
		s.announceChanges(replaced, &status)
	}
	return err
}

func (s *workloadSync) deleteState(ctx context.Context) error {
	if _, err := s.state.Read(ctx); err != nil {
		return err
	}
	return s.state.Delete(ctx)
}

// warnings are the conditions that each come with an event.
var warnings = []string{
	berthv1alpha1.ConditionStalled,
	berthv1alpha1.ConditionInvalidAnnotation,
	berthv1alpha1.ConditionNoAdmissionPolicy,
	berthv1alpha1.ConditionConfigurationUnavailable,
}

// announceChanges records an event for each finding that is new in a stored status.
func (s *workloadSync) announceChanges(before, after *berthv1alpha1.RolloutStateStatus) {
	for _, c := range after.Conditions {
		old := meta.FindStatusCondition(before.Conditions, c.Type)
		isNew := old == nil || old.Reason != c.Reason || old.Message != c.Message
		if isNew && slices.Contains(warnings, c.Type) {
			s.events.Warning(s.workload.Object, c.Reason, c.Message)
		}
	}
	isNew := after.NotInPlace != before.NotInPlace || after.UpdateRevision != before.UpdateRevision
	if isNew && after.NotInPlace != "" {
		message := "The pods are replaced by an ordinary rolling update: " + after.NotInPlace
		s.events.Normal(s.workload.Object, berthv1alpha1.ReasonRollingUpdate, message)
	}
}
