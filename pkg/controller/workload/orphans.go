package workload

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/podwriter"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

// orphanKind starts the queue's key for a pod that no workload serves.
const orphanKind = "Pod"

func orphanKey(pod *corev1.Pod) cache.ObjectName {
	return cache.NewObjectName(pod.Namespace, orphanKind+"/"+pod.Name)
}

// isBerths reports whether the pod has opted in, or had when it was updated. A CloneSet looks after its own.
func isBerths(pod *corev1.Pod) bool {
	_, updated := pod.Labels[berthv1alpha1.RevisionLabel]
	_, ofCloneSet := pod.Labels[v1alpha1.InstanceIDLabel]
	return (updated || plan.HasInPlaceLabel(pod)) && !ofCloneSet
}

func (c *caches) queueOrphan(queue loop.Queue, before, after *corev1.Pod) {
	if after != nil && isBerths(after) && !c.isServed(after) {
		queue.Add(orphanKey(after))
	}
	// A pod that loses its label vanishes from a filtered cache as if it were deleted.
	if after == nil && isBerths(before) && podstate.Active(before) {
		queue.Add(orphanKey(before))
	}
}

// queueOrphansOf serves the pods of a ReplicaSet that has left its Deployment, or the cache.
func (c *caches) queueOrphansOf(queue loop.Queue, before, after *appsv1.ReplicaSet) {
	stays := after != nil && apiobject.Deployment.ControllerOf(after) != nil
	if before == nil || stays || !plan.HasInPlaceLabel(before) {
		return
	}
	pods, _ := c.podsOf([]*appsv1.ReplicaSet{before}) // only a missing index is an error
	for _, pod := range pods {
		c.queueOrphan(queue, nil, pod)
	}
}

// queueOrphansByName serves the pods of a workload that has opted out, or is gone.
func (c *Controller) queueOrphansByName(kind apiobject.Kind, key cache.ObjectName) error {
	pods, err := c.podsByName(kind, key)
	for _, pod := range pods {
		if isBerths(pod) && !plan.PlanOrphan(pod, c.clock.Now()).Done {
			c.queue.Add(orphanKey(pod))
		}
	}
	return err
}

// syncOrphan brings a pod that no workload serves back into service.
func (c *Controller) syncOrphan(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	adapter := c.cachedPods
	pod, err := adapter.Get(ctx, key.Namespace, key.Name)
	unwatched := apierrors.IsNotFound(err)
	if unwatched {
		adapter = inplace.NewClientAdapter(c.kube.CoreV1())
		pod, err = adapter.Get(ctx, key.Namespace, key.Name)
	}
	if err != nil || !isBerths(pod) || c.isServed(pod) {
		return 0, apierror.IgnoreNotFound(err)
	}

	now := c.clock.Now()
	p := plan.PlanOrphan(pod, now)
	if p.Done {
		return 0, nil
	}
	if _, abandons := p.Action.(rollout.AbandonUpdate); abandons {
		if unseen, err := c.hasUnseenReplicaSet(ctx, pod); unseen || err != nil {
			return rollout.PollDelay(pod, now), err
		}
	}
	var alarm timing.Alarm
	alarm.At(p.WakeAt)
	if unwatched {
		alarm.At(now.Add(rollout.PollDelay(pod, now)))
	}
	err = serveOrphan(ctx, inplace.Updater{Pods: adapter, Policy: plan.Policy(), Clock: c.clock}, pod, p)
	return alarm.After(c.clock.Now()), err
}

// hasUnseenReplicaSet reports whether the pod may look like an orphan only because the cache of ReplicaSets lags.
func (c *Controller) hasUnseenReplicaSet(ctx context.Context, pod *corev1.Pod) (bool, error) {
	ref := apiobject.ReplicaSet.ControllerOf(pod)
	if ref == nil || c.dependentOf(pod) != metav1.Object(pod) {
		return false, nil
	}
	live, _, err := owner.Lookup[*appsv1.ReplicaSet](ctx, c.kube.AppsV1().ReplicaSets(pod.Namespace).List, ref.Name)
	return live != nil && live.UID == ref.UID && plan.HasInPlaceLabel(live), err
}

func serveOrphan(ctx context.Context, updater inplace.Updater, pod *corev1.Pod, p plan.OrphanPlan) error {
	if !p.DropLabel {
		return apierror.IgnoreNotFound(podwriter.UpdateOrphan(ctx, updater, p.Action))
	}
	edit := podedit.New(pod)
	delete(edit.Pod.Labels, berthv1alpha1.InPlaceLabel)
	_, err := edit.Send(ctx, updater.Pods)
	return apierror.IgnoreNotFound(err)
}
