package cloneset

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (p *pass) writeStatus(ctx context.Context, status v1alpha1.CloneSetStatus) error {
	status.CollisionCount = &p.collisionCount
	stored := &p.set.Status
	if reflect.DeepEqual(stored, &status) || equality.Semantic.DeepEqual(stored, &status) { // the first is much quicker
		return nil
	}
	write := pace.StatusWrite{
		Ticket:    &p.memory.status,
		Milestone: !sameMilestone(stored, &status),
		Send:      func() error { return p.patchSet(ctx, "/status", status, "status") },
	}
	written, err := p.statuses.Write(write, p.clock.Now(), &p.wake)
	if written {
		p.warnOfNewObstacles(stored, &status)
	}
	return err
}

// sameMilestone reports whether nobody who waits on a generation, a revision or a condition would see a change.
func sameMilestone(a, b *v1alpha1.CloneSetStatus) bool {
	return a.ObservedGeneration == b.ObservedGeneration && ptr.Equal(a.CollisionCount, b.CollisionCount) && a.RolledBackRevision == b.RolledBackRevision &&
		a.UpdateRevision == b.UpdateRevision && a.CurrentRevision == b.CurrentRevision && a.LastAvailableRevision == b.LastAvailableRevision &&
		slices.EqualFunc(a.Conditions, b.Conditions, func(a, b v1alpha1.CloneSetCondition) bool {
			return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason
		})
}

// warnOfNewObstacles covers what the plan found. Failed writes have events of their own.
func (p *pass) warnOfNewObstacles(before, after *v1alpha1.CloneSetStatus) {
	planned := []string{
		v1alpha1.ReasonProgressDeadlineExceeded, v1alpha1.ReasonRolledBack,
		v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonInPlaceUpdateNotPossible, v1alpha1.ReasonPodStalled, v1alpha1.ReasonImageNotFound,
		v1alpha1.ReasonPodEdited,
	}
	for _, c := range after.Conditions {
		obstacle := c.Type == v1alpha1.CloneSetConditionInvalidAnnotation ||
			(c.Type == v1alpha1.CloneSetConditionProgressing && c.Status == corev1.ConditionFalse && slices.Contains(planned, c.Reason))
		if old := before.Condition(c.Type); obstacle && (old == nil || old.Reason != c.Reason || old.Message != c.Message) {
			p.events.Warning(p.set, c.Reason, c.Message)
		}
	}
}

// writePodsToDelete is the only write to a user's spec.
func (p *pass) writePodsToDelete(ctx context.Context, remaining []string) error {
	if len(remaining) == len(p.set.Spec.ScaleStrategy.PodsToDelete) {
		return nil
	}
	if len(remaining) == 0 {
		remaining = nil // null removes the field
	}
	if err := p.patchSet(ctx, "/spec/scaleStrategy/podsToDelete", remaining); err != nil {
		return fmt.Errorf("dropping finished names from podsToDelete: %w", err)
	}
	return nil
}

func (p *pass) patchSet(ctx context.Context, path string, value any, subresources ...string) error {
	err := p.memory.set.Set(ctx, p.client.AppsV1alpha1().CloneSets(p.set.Namespace), &p.set, path, value, subresources...)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
