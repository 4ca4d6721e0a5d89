package cloneset

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// orphanPrefix starts the queue's key for a pod that has left its set. No set's name has a slash.
const orphanPrefix = "pod/"

// sweepKey has the pods looked for that lost their instance ID while no controller ran.
var sweepKey = cache.NewObjectName("", orphanPrefix)

func orphanKey(pod *corev1.Pod) cache.ObjectName {
	return cache.NewObjectName(pod.Namespace, orphanPrefix+pod.Name)
}

func queueOrphan(queue loop.Queue, before, after *corev1.Pod) {
	if after != nil && plan.LeftItsSet(after) {
		queue.Add(orphanKey(after))
	}
	// A pod that loses its instance ID vanishes from a filtered cache as if it were deleted.
	if after == nil && podstate.Active(before) && podstate.HasGate(before, v1alpha1.InPlaceUpdateReady) {
		queue.Add(orphanKey(before))
	}
}

// sweep queues the pods that need service and that no cache shows.
func (c *Controller) sweep(ctx context.Context) error {
	options := metav1.ListOptions{LabelSelector: v1alpha1.LifecycleStateLabel + ",!" + v1alpha1.InstanceIDLabel}
	pods, _, err := owner.List(ctx, c.kube.CoreV1().Pods(metav1.NamespaceAll).List, options, plan.LeftItsSet)
	if err != nil {
		return fmt.Errorf("looking for pods that have left their sets: %w", err)
	}
	for _, pod := range pods {
		if !plan.PlanOrphan(pod, c.clock.Now()).Done {
			c.queue.Add(orphanKey(pod))
		}
	}
	return nil
}

// syncOrphan brings a pod that has left its set into service.
func (c *Controller) syncOrphan(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	name := strings.TrimPrefix(key.Name, orphanPrefix)
	adapter := c.cachedPods
	pod, err := adapter.Get(ctx, key.Namespace, name)
	unwatched := apierrors.IsNotFound(err)
	if unwatched {
		adapter = inplace.NewClientAdapter(c.kube.CoreV1())
		pod, err = adapter.Get(ctx, key.Namespace, name)
	}
	if err != nil {
		return 0, apierror.IgnoreNotFound(err)
	}
	if !plan.LeftItsSet(pod) {
		return 0, nil
	}
	now := c.clock.Now()
	p := plan.PlanOrphan(pod, now)
	if p.Done {
		return 0, nil
	}
	if c.willBeAdopted(pod) {
		return ownwrites.Patience, nil // the set may go before it gets to that
	}

	var alarm timing.Alarm
	alarm.At(p.WakeAt)
	if unwatched {
		alarm.At(now.Add(rollout.PollDelay(pod, now)))
	}
	err = c.serveOrphan(ctx, adapter, p.Action)
	return alarm.After(c.clock.Now()), apierror.IgnoreNotFound(err)
}

// serveOrphan carries out an action, if there is one. With no set, there is no ledger, hook or metric to keep up.
func (c *Controller) serveOrphan(ctx context.Context, pods inplace.PodAdapter, action rollout.Action) error {
	switch action := action.(type) {
	case rollout.Launch:
		return podwriter.Launch(ctx, pods, c.kube.CoreV1(), action)
	case plan.Maintain:
		return maintain(ctx, pods, action, lifecycle.Hooks{}, c.clock.Now())
	default:
		return podwriter.UpdateOrphan(ctx, inplace.Updater{Pods: pods, Clock: c.clock}, action)
	}
}

func (c *Controller) willBeAdopted(pod *corev1.Pod) bool {
	if !owner.IsOrphan(pod, v1alpha1.InstanceIDLabel) {
		return false
	}
	sets, _ := c.sets.CloneSets(pod.Namespace).List(labels.Everything()) // a lister does not fail
	return slices.ContainsFunc(sets, func(set *v1alpha1.CloneSet) bool { return plan.AdoptsPod(set, pod) })
}
