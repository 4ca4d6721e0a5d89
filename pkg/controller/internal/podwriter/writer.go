// Package podwriter carries out the actions that package rollout plans, for a workload of any kind.
package podwriter

import (
	"context"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

const (
	// ParallelWrites bounds the writes of one sync that are in flight.
	ParallelWrites = 100
	// MostActions ends a sync early, so that other workloads get their turn. The events of its writes bring the next.
	// Only a sync that has Writer.SpareTime left does more.
	MostActions = 500
)

// Kind is what one kind of workload adds to the writes. Its methods are called from many goroutines.
type Kind interface {
	// Do carries out an action that the kind has defined.
	Do(ctx context.Context, action rollout.Action) error
	// BeforeDelete stores what must outlive a pod. If it fails, the pod stays.
	BeforeDelete(ctx context.Context, pod *corev1.Pod) error
	// FollowUpdate adds the kind's bookkeeping to a copy of a pod, for one write of its update to a revision.
	FollowUpdate(pod *corev1.Pod, to string, phase inplace.Phase)
	// AfterUpdate takes the outcome of one step of a pod's update to a revision.
	AfterUpdate(pod *corev1.Pod, to string, err error)
}

// Writer carries out the actions of one plan. It is safe for concurrent use.
type Writer struct {
	Kind       Kind
	Pods       Pods
	ConfigMaps corev1client.ConfigMapsGetter
	Clock      clock.PassiveClock
	Policy     inplace.Policy
	Metrics    Metrics
	// ClearManagedFields lets an update clear the managedFields that nothing depends on.
	ClearManagedFields bool
	// SpareTime is how long the workload would rest in any case before its next sync.
	SpareTime time.Duration
}

// DoAll carries out the actions in parallel: MostActions of them, and more for as long as SpareTime lasts.
func (w *Writer) DoAll(ctx context.Context, run executor.Executor, actions []rollout.Action, outcome *Outcome) {
	if len(actions) > MostActions {
		actions = begunFirst(actions)
	}
	deadline := w.Clock.Now().Add(w.SpareTime)
	run.Parallel(ctx, ParallelWrites, len(actions), func(i int) {
		if i >= MostActions && !w.Clock.Now().Before(deadline) {
			return
		}
		err := w.do(ctx, actions[i])
		outcome.acted(actions[i], err)
	})
}

// begunFirst keeps the pods that are out of service from waiting behind those that have yet to be drained.
func begunFirst(actions []rollout.Action) []rollout.Action {
	advances := func(action rollout.Action) bool {
		_, is := action.(rollout.AdvanceUpdate)
		return is
	}
	ordered := slices.Clone(actions)
	slices.SortStableFunc(ordered, func(a, b rollout.Action) int { return rollout.TrueFirst(advances(a), advances(b)) })
	return ordered
}

// do carries out one action. A panic comes back as its error.
func (w *Writer) do(ctx context.Context, action rollout.Action) error {
	err := loop.Confine(func() error { return w.dispatch(ctx, action) })
	if _, recreates := action.(rollout.Recreate); recreates {
		w.Metrics.count(methodRecreate, outcomeStarted, err)
	}
	verb := reflect.TypeOf(action).Name()
	klog.FromContext(ctx).V(3).Info("Acted",
		"verb", verb, "pod", klog.KObj(action.Subject()), "cause", causeOf(action), "err", err)
	return err
}

func (w *Writer) dispatch(ctx context.Context, action rollout.Action) error {
	switch action := action.(type) {
	case rollout.StartUpdate:
		return w.startUpdate(ctx, action)
	case rollout.AdvanceUpdate:
		return w.advanceUpdate(ctx, action)
	case rollout.AbandonUpdate:
		return w.abandonUpdate(ctx, action)
	case rollout.RefreshFiles:
		return refreshFiles(ctx, w.Pods, action.Pod, w.Clock)
	case rollout.Mark:
		return w.mark(ctx, action)
	case rollout.Launch:
		return Launch(ctx, w.Pods, w.ConfigMaps, action)
	case rollout.Recreate:
		return w.delete(ctx, rollout.Delete(action))
	case rollout.Delete:
		return w.delete(ctx, action)
	default:
		return w.Kind.Do(ctx, action)
	}
}

func (w *Writer) delete(ctx context.Context, action rollout.Delete) error {
	if err := w.Kind.BeforeDelete(ctx, action.Pod); err != nil {
		return err
	}
	options := apiobject.IfSame(action.Pod)
	if action.OnlyIfUnchanged {
		options = apiobject.IfUnchanged(action.Pod)
	}
	return w.Pods.Writes.Delete(ctx, action.Pod, options)
}

func causeOf(action rollout.Action) string {
	switch action := action.(type) {
	case rollout.AbandonUpdate:
		return action.Cause
	case rollout.Recreate:
		return action.Cause
	case rollout.Delete:
		return action.Cause
	default:
		return ""
	}
}
