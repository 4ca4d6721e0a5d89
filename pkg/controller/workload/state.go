package workload

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/pace"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// updateStatus writes a status that differs from the stored one: at once if someone may wait for it, else in turn.
func (s *workloadSync) updateStatus(ctx context.Context, status berthv1alpha1.RolloutStateStatus) error {
	if err := s.ensureState(ctx); err != nil {
		return fmt.Errorf("creating the RolloutState: %w", err)
	}
	stored := &s.state.Status
	if equality.Semantic.DeepEqual(stored, &status) {
		return nil
	}
	write := pace.StatusWrite{
		Ticket:    &s.memory.status,
		Milestone: !sameMilestone(stored, &status),
		Send: func() error {
			patch := jsonpatch.For(s.state).AtVersion(s.state.ResourceVersion).Add("/status", status)
			_, err := jsonpatch.Send(ctx, s.stateClient(), patch, "status")
			return err
		},
	}
	written, err := s.statuses.Write(write, s.clock.Now(), &s.wake)
	if written {
		s.announceChanges(stored, &status)
	}
	return err
}

// ensureState creates the workload's RolloutState if it has none.
func (s *workloadSync) ensureState(ctx context.Context) error {
	if s.state != nil {
		return nil
	}
	state := &berthv1alpha1.RolloutState{
		ObjectMeta: metav1.ObjectMeta{
			Name:            s.workload.Reference().StateName(),
			OwnerReferences: []metav1.OwnerReference{s.workload.Kind.ControllerRef(s.workload)},
		},
		Spec: berthv1alpha1.RolloutStateSpec{Workload: s.workload.Reference()},
	}
	created, err := s.stateClient().Create(ctx, state)
	if apierrors.IsAlreadyExists(err) {
		return s.makeWayForState(ctx, state.Name, err)
	}
	if err == nil {
		s.state = created
	}
	return err
}

// makeWayForState deletes a state that no workload owns, and returns a conflict so that the next sync tries again.
// One that an earlier workload of the same name owns is the garbage collector's to delete.
func (s *workloadSync) makeWayForState(ctx context.Context, name string, exists error) error {
	client := s.client.BerthV1alpha1().RolloutStates(s.namespace)
	state, _, err := owner.Lookup[*berthv1alpha1.RolloutState](ctx, client.List, name)
	if err == nil && state != nil && metav1.GetControllerOfNoCopy(state) == nil {
		err = client.Delete(ctx, name, apiobject.IfUnchanged(state))
	}
	if apierror.IgnoreNotFound(err) != nil {
		return err
	}
	s.memory.writes.states.Doubt()
	return apierrors.NewConflict(berthv1alpha1.Resource("rolloutstates"), name, exists)
}

func (s *workloadSync) deleteState(ctx context.Context) error {
	if err := s.readState(ctx); err != nil || s.state == nil {
		return err
	}
	return apierror.IgnoreNotFound(s.stateClient().Delete(ctx, s.state, apiobject.IfSame(s.state)))
}

// sameMilestone reports whether nobody who waits on a generation, a revision or a condition would see a change.
func sameMilestone(a, b *berthv1alpha1.RolloutStateStatus) bool {
	sameState := func(a, b metav1.Condition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
	}
	texts := func(s *berthv1alpha1.RolloutStateStatus) [4]string {
		return [4]string{s.UpdateRevision, s.LastAvailableRevision, s.RolledBackRevision, s.NotInPlace}
	}
	return a.WorkloadGeneration == b.WorkloadGeneration && texts(a) == texts(b) &&
		rollout.SameSources(a.Configuration, b.Configuration) && slices.EqualFunc(a.Conditions, b.Conditions, sameState)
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
