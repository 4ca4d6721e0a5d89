package cloneset

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// updateStatus writes a status that differs from the stored one: at once if someone may wait for it, else in turn.
func (s *setSync) updateStatus(ctx context.Context, status v1alpha1.CloneSetStatus) error {
	status.CollisionCount = &s.collisionCount
	stored := &s.set.Status
	// The first comparison is much quicker, and mostly settles it.
	if reflect.DeepEqual(stored, &status) || equality.Semantic.DeepEqual(stored, &status) {
		return nil
	}
	write := pace.StatusWrite{
		Ticket:    &s.memory.pace.status,
		Milestone: !sameMilestone(stored, &status),
		Send:      func() error { return s.patchSet(ctx, "/status", status, "status") },
	}
	written, err := s.statuses.Write(write, s.clock.Now(), &s.wake)
	if written {
		s.warnOfNewObstacles(stored, &status)
	}
	if written && status.Configuration != nil && s.set.Status.Configuration == nil {
		const message = "The CloneSet CRD has no status.configuration, so no ConfigMap or Secret is followed. Update it"
		s.events.Warning(s.set, berthv1alpha1.ConditionConfigurationUnavailable, message)
	}
	return err
}

// sameMilestone reports whether nobody who waits on a generation, a revision or a condition would see a change.
func sameMilestone(a, b *v1alpha1.CloneSetStatus) bool {
	sameState := func(a, b v1alpha1.CloneSetCondition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
	}
	sameSpec := a.ObservedGeneration == b.ObservedGeneration && ptr.Equal(a.CollisionCount, b.CollisionCount)
	sameTarget := revisionsIn(a) == revisionsIn(b) && rollout.SameSources(a.Configuration, b.Configuration)
	return sameSpec && sameTarget && slices.EqualFunc(a.Conditions, b.Conditions, sameState)
}

func revisionsIn(s *v1alpha1.CloneSetStatus) [4]string {
	return [4]string{s.UpdateRevision, s.CurrentRevision, s.LastAvailableRevision, s.RolledBackRevision}
}

// plannedObstacles are the reasons that the planner finds. Failed writes have events of their own.
var plannedObstacles = []string{
	v1alpha1.ReasonImageNotFound,
	v1alpha1.ReasonInPlaceUpdateNotPossible,
	v1alpha1.ReasonInvalidSpec,
	v1alpha1.ReasonPodEdited,
	v1alpha1.ReasonPodStalled,
	v1alpha1.ReasonProgressDeadlineExceeded,
	v1alpha1.ReasonRolledBack,
	berthv1alpha1.ReasonImmutableConfiguration,
	berthv1alpha1.ReasonInvalidBudget,
	berthv1alpha1.ReasonInvalidRolloutPolicy,
	berthv1alpha1.ReasonStepFailed,
	berthv1alpha1.ReasonAborted,
}

func (s *setSync) warnOfNewObstacles(before, after *v1alpha1.CloneSetStatus) {
	for _, c := range after.Conditions {
		old := before.Condition(c.Type)
		isNew := old == nil || old.Reason != c.Reason || old.Message != c.Message
		if isNew && isPlannedObstacle(c) {
			s.events.Warning(s.set, c.Reason, c.Message)
		}
	}
}

func isPlannedObstacle(c v1alpha1.CloneSetCondition) bool {
	if c.Type == v1alpha1.CloneSetConditionProgressing {
		return c.Status == corev1.ConditionFalse && slices.Contains(plannedObstacles, c.Reason)
	}
	return c.Type == v1alpha1.CloneSetConditionInvalidAnnotation ||
		c.Type == berthv1alpha1.ConditionConfigurationUnavailable
}

// updatePodsToDelete is the only write to a user's spec.
func (s *setSync) updatePodsToDelete(ctx context.Context, remaining []string) error {
	if len(remaining) == len(s.set.Spec.ScaleStrategy.PodsToDelete) {
		return nil
	}
	if len(remaining) == 0 {
		remaining = nil // null removes the field
	}
	if err := s.patchSet(ctx, "/spec/scaleStrategy/podsToDelete", remaining); err != nil {
		return fmt.Errorf("dropping finished names from podsToDelete: %w", err)
	}
	return nil
}

func (s *setSync) patchSet(ctx context.Context, path string, value any, subresources ...string) error {
	client := s.client.AppsV1alpha1().CloneSets(s.set.Namespace)
	err := s.memory.writes.set.Set(ctx, client, &s.set, path, value, subresources...)
	return apierror.IgnoreNotFound(err)
}
