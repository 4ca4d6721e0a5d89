package cloneset

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/internal/reconcile/pace"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

const (
	parallelWrites = podwriter.ParallelWrites
	mostActions    = podwriter.MostActions
)

func atMost[T any](n int, items []T) []T { return items[:min(n, len(items))] }

// apply changes, creates and deletes the pods and claims, and records the events.
func (s *setSync) apply(ctx context.Context, snapshot *plan.Snapshot, p *plan.Plan, result *outcome) {
	s.changePods(ctx, p, result)
	s.createPods(ctx, snapshot, p.Creations, result)
	s.changeClaims(ctx, p.Claims, result)

	result.RecordEvents(s.events, s.set)
	if message := p.ScaleLimited(); message != "" {
		s.events.Warning(s.set, v1alpha1.ReasonScaleUpLimited, message)
	}
}

func (s *setSync) changePods(ctx context.Context, p *plan.Plan, result *outcome) {
	writer := &podwriter.Writer{
		Kind:               podWrites{sync: s, plan: p, hooks: plan.HooksOf(s.set)},
		Pods:               s.podAdapter(),
		ConfigMaps:         s.kube.CoreV1(),
		Clock:              s.clock,
		Metrics:            s.metrics,
		ClearManagedFields: s.clearManagedFields && !p.KeepManagedFields,
		SpareTime:          pace.SpareTime(s.memory.pace.podCount),
	}
	writer.DoAll(ctx, s.executor, p.Actions, &result.Outcome)
}

// podWrites is what a CloneSet adds to the writes of one plan: lifecycle states, and marks on claims.
type podWrites struct {
	sync  *setSync
	plan  *plan.Plan
	hooks lifecycle.Hooks
}

// Do implements podwriter.Kind.
func (w podWrites) Do(ctx context.Context, action rollout.Action) error {
	switch action := action.(type) {
	case plan.Maintain:
		return maintain(ctx, w.sync.podAdapter(), action, w.hooks, w.sync.clock.Now())
	case plan.Release:
		return w.sync.release(ctx, action.Pod)
	default:
		return fmt.Errorf("unknown action %T", action)
	}
}

// BeforeDelete records on the pod's claims whether they go with it.
func (w podWrites) BeforeDelete(ctx context.Context, pod *corev1.Pod) error {
	mark := w.plan.Claims.BeforeDeletion[pod]
	for _, claim := range mark.Claims {
		_, err := w.sync.annotateClaim(ctx, claim, mark.Annotations)
		if apierror.IgnoreNotFound(err) != nil {
			return fmt.Errorf("marking claim %s: %w", claim.Name, err)
		}
	}
	return nil
}

// FollowUpdate implements podwriter.Kind.
func (w podWrites) FollowUpdate(pod *corev1.Pod, to string, phase inplace.Phase) {
	w.hooks.FollowUpdate(pod, to, phase, w.plan.Now)
}

// AfterUpdate lets the next plan know of a write that the dry runs did not foresee.
func (w podWrites) AfterUpdate(pod *corev1.Pod, to string, err error) {
	w.sync.memory.admission.Wrote(pod, to, err, w.sync.clock.Now())
}

func maintain(
	ctx context.Context, pods inplace.PodAdapter, action plan.Maintain, hooks lifecycle.Hooks, now time.Time,
) error {
	edit := podedit.New(action.Pod)
	if action.OnlyIfUnchanged {
		edit.RequireVersion()
	}
	action.Upkeep.ApplyTo(edit.Pod, hooks, now)
	_, err := edit.Send(ctx, pods, "status")
	return err
}

// release stops being the pod's owner.
func (s *setSync) release(ctx context.Context, pod *corev1.Pod) error {
	patch := jsonpatch.For(pod).
		AtVersion(pod.ResourceVersion).
		Replace("/metadata/ownerReferences", s.otherOwners(pod))
	_, err := jsonpatch.Send(ctx, s.podClient(), patch)
	return err
}

// otherOwners returns a copy of the object's owner references, without the set's.
func (s *setSync) otherOwners(object metav1.Object) []metav1.OwnerReference {
	isTheSet := func(ref metav1.OwnerReference) bool { return ref.UID == s.set.UID }
	return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), isTheSet)
}
