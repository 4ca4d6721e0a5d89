package daemon

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

const (
	// kubeletHeadStart lets the kubelet see the pod's new metadata before it starts a container
	// from it. Nothing that it reports would show that it has.
	kubeletHeadStart = time.Second
	// leastStopTime is what the kubelet leaves a container whose preStop hook took all its time.
	leastStopTime  = 2 * time.Second
	retryStopAfter = 2 * time.Second
)

// restarter stops the container instances that in-place updates name. It only reads pods.
type restarter struct {
	*Daemon
	pods cache.TypedSharedIndexInformer[*corev1.Pod]
	loop *loop.Loop
	// stopping holds the IDs of the instances that a goroutine is on.
	stopping sync.Map
	exits    *exitWatcher
}

func newRestarter(d *Daemon) (*restarter, error) {
	r := &restarter{Daemon: d, pods: newRestartingPodInformer(d.config.KubeClient, d.config.NodeName)}
	r.exits = &exitWatcher{restarter: r, podsChanged: make(chan struct{}, 1)}
	var err error
	r.loop, err = loop.New(loop.Config{
		Name:       "restart",
		Workers:    1,
		Registerer: d.config.Registerer,
		Sources:    []loop.Source{loop.WatchSelf(r.pods)},
		Sync:       r.sync,
	})
	return r, err
}

// newRestartingPodInformer watches only the node's pods whose containers restart.
func newRestartingPodInformer(client corev1client.PodsGetter, node string) cache.TypedSharedIndexInformer[*corev1.Pod] {
	pods := client.Pods(metav1.NamespaceAll)
	restrict := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector = v1alpha1.RestartingLabel
		options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", node).String()
		return options
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return pods.List(ctx, restrict(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return pods.Watch(ctx, restrict(options))
		},
	}
	return cache.NewTypedSharedIndexInformer[*corev1.Pod](cache.NewSharedIndexInformer(source, &corev1.Pod{}, 0, nil))
}

// instancesToStop returns the pod and the IDs of the instances to stop, by container.
func (r *restarter) instancesToStop(key cache.ObjectName) (*corev1.Pod, map[string]string) {
	object, _, _ := r.pods.GetStore().GetByKey(key.String())
	pod, found := object.(*corev1.Pod)
	if !found || !podstate.Active(pod) {
		return nil, nil
	}
	ids := map[string]string{}
	for _, name := range inplace.ContainersToStop(pod) {
		ids[name] = podstate.ContainerStatus(pod, name).ContainerID
	}
	return pod, ids
}

func (r *restarter) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	r.exits.notify()
	_, ids := r.instancesToStop(key)
	for name, id := range ids {
		if _, busy := r.stopping.LoadOrStore(id, true); !busy {
			r.running.Go(func() {
				defer r.stopping.Delete(id)
				r.stopUntilDone(ctx, key, name, id)
			})
		}
	}
	return 0, nil
}

// stopUntilDone tries to stop an instance for as long as its pod asks for that.
func (r *restarter) stopUntilDone(ctx context.Context, key cache.ObjectName, name, id string) {
	sleep(ctx, kubeletHeadStart)
	for ctx.Err() == nil {
		pod, ids := r.instancesToStop(key)
		if ids[name] != id {
			return
		}
		err := loop.Confine(func() error { return r.stop(ctx, pod, podstate.Container(&pod.Spec, name), id) })
		if err == nil {
			return
		}
		klog.FromContext(ctx).Error(err, "Stopping a container failed", "container", name)
		if ctx.Err() == nil {
			r.events.Warning(pod, "FailedStopContainer", fmt.Sprintf("Stopping container %s failed: %v", name, err))
		}
		sleep(ctx, retryStopAfter)
	}
}

// stop does as the kubelet would: the preStop hook and the signal share the pod's grace period.
func (r *restarter) stop(ctx context.Context, pod *corev1.Pod, container *corev1.Container, id string) error {
	checkCtx, cancelCheck := context.WithTimeout(ctx, runtimeCallTimeout)
	defer cancelCheck()
	if running, err := r.runtime.Runs(checkCtx, id, pod.UID); err != nil || !running {
		return err
	}
	r.events.Normal(pod, "Killing", "Stopping container "+container.Name+" for an in-place update")
	gracePeriod := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	deadline := time.Now().Add(pulltask.Seconds(gracePeriod))
	if container.Lifecycle != nil && container.Lifecycle.PreStop != nil {
		hookCtx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if err := r.runPreStopHook(hookCtx, pod, container, id); err != nil && ctx.Err() == nil {
			r.events.Warning(pod, "FailedPreStopHook", "The preStop hook of container "+container.Name+" failed")
			klog.FromContext(ctx).Info("A preStop hook failed", "container", container.Name, "err", err)
		}
	}
	grace := max(time.Until(deadline), leastStopTime)
	stopCtx, cancelStop := context.WithTimeout(ctx, grace+runtimeCallTimeout)
	defer cancelStop()
	return r.runtime.Stop(stopCtx, id, grace)
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
