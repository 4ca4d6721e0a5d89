package cloneset

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (p *pass) writeStatus(ctx context.Context, status v1alpha1.CloneSetStatus) error {
	status.CollisionCount = &p.collisionCount
	stored := &p.set.Status
	if reflect.DeepEqual(stored, &status) || equality.Semantic.DeepEqual(stored, &status) { // the first is much quicker
		return nil
	}
	now := p.clock.Now()
	if sameMilestone(stored, &status) {
		if later := p.counts.Postpone(p.memory.statusWrittenAt, now); !later.IsZero() {
			p.wake.At(later)
			return nil
		}
	}
	if err := p.patchSet(ctx, "/status", status, "status"); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	p.memory.statusWrittenAt = now
	p.warnOfNewObstacles(stored, &status)
	return nil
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
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		p.memory.outdatedVersion, p.memory.outdatedAt = p.set.ResourceVersion, p.clock.Now()
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// awaitNewerSet keeps a sync from acting on a set that a write has shown to be edited or deleted.
func (p *pass) awaitNewerSet(ctx context.Context) error {
	m, now := p.memory, p.clock.Now()
	if m.outdatedVersion == "" || p.set.ResourceVersion != m.outdatedVersion {
		return nil
	}
	if now.Sub(m.outdatedAt) >= ownwrites.Patience {
		// Berth's role has list and not get.
		live, err := p.client.AppsV1alpha1().CloneSets(p.set.Namespace).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", p.set.Name).String()})
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(live.Items, func(set v1alpha1.CloneSet) bool { return set.UID == p.set.UID }); i >= 0 {
			p.set, m.outdatedVersion = &live.Items[i], ""
			m.set.Wrote(p.set)
			return nil
		}
		m.outdatedAt = now
	}
	p.wake.At(m.outdatedAt.Add(ownwrites.Patience))
	return ownwrites.ErrCacheBehind
}
