package promise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	rolloutsversioned "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	"github.com/berth-project/berth/test/cluster"
)

// Recording is every change in one namespace of a real cluster, and to its nodes and secret copies.
type Recording struct {
	cluster   *cluster.Cluster
	namespace string
	sources   []*cache.ListWatch

	mu      sync.Mutex
	changes []watched
	latest  map[types.UID]Change
	err     error
	// listedAt is the version of the newest object that was there from the start.
	listedAt int64
}

// watched is a change as a watch shows it, which is without its author.
type watched struct {
	Change
	// before is nil for a new object.
	before     metav1.Object
	receivedAt time.Time
}

type client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func source[L runtime.Object](c client[L]) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return c.List(ctx, options)
		},
		WatchFuncWithContext: c.Watch,
	}
}

// sourcesOf leaves out the parts of Berth whose CRDs are not installed.
func sourcesOf(ctx context.Context, c *cluster.Cluster, namespace string) ([]*cache.ListWatch, error) {
	rollouts, err := rolloutsversioned.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	core, apps, kruise := c.Kube.CoreV1(), c.Kube.AppsV1(), c.Berth.AppsV1alpha1()
	sources := []*cache.ListWatch{
		source(core.Pods(namespace)),
		source(core.PersistentVolumeClaims(namespace)),
		source(core.Secrets(namespace)),
		source(core.Secrets(v1alpha1.DefaultDaemonNamespace)),
		source(apps.ControllerRevisions(namespace)),
		source(apps.Deployments(namespace)),
		source(apps.ReplicaSets(namespace)),
		source(apps.StatefulSets(namespace)),
		source(apps.DaemonSets(namespace)),
	}
	parts := [][]*cache.ListWatch{
		{source(rollouts.BerthV1alpha1().RolloutStates(namespace))},
		{source(kruise.CloneSets(namespace))},
		{
			source(kruise.NodeImages()),
			source(kruise.ImagePullJobs(namespace)),
			source(kruise.ImageListPullJobs(namespace)),
			source(core.Nodes()),
		},
	}
	for _, part := range parts {
		_, _, err := list(ctx, part[0])
		if err == nil {
			sources = append(sources, part...)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return sources, nil
}

// Record watches until ctx ends. The namespace must have no workload or job yet.
func Record(ctx context.Context, c *cluster.Cluster, namespace string) (*Recording, error) {
	sources, err := sourcesOf(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	r := &Recording{cluster: c, namespace: namespace, sources: sources, latest: map[types.UID]Change{}}
	for _, s := range r.sources {
		objects, version, err := list(ctx, s)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			r.add(watch.Event{Type: watch.Added, Object: object})
			r.listedAt = max(r.listedAt, versionOf(object.(metav1.Object)))
		}
		watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, s)
		if err != nil {
			return nil, err
		}
		go func() {
			for event := range watcher.ResultChan() {
				r.add(event)
			}
		}()
	}
	return r, nil
}

func list(ctx context.Context, s *cache.ListWatch) (objects []runtime.Object, version string, err error) {
	listed, err := s.ListWithContext(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, "", err
	}
	objects, err = meta.ExtractList(listed)
	return objects, listed.(metav1.ListInterface).GetResourceVersion(), err
}

// versionOf orders all resources, as long as one etcd stores them.
func versionOf(object metav1.Object) int64 {
	version, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	return version
}

func (r *Recording) add(event watch.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	object, is := event.Object.(metav1.Object)
	if !is {
		r.err = errors.Join(r.err, fmt.Errorf("the recording missed events: %v", event.Object))
		return
	}
	now := time.Now()
	change := Change{Object: object, Gone: event.Type == watch.Deleted, Version: versionOf(object), At: now}
	before := r.latest[object.GetUID()].Object
	// A late event must not make a grace period look short.
	if earlier, isPod := before.(*corev1.Pod); isPod && routed(earlier) {
		if ready := condition(object.(*corev1.Pod), corev1.PodReady); ready.Status != corev1.ConditionTrue {
			change.At = ready.LastTransitionTime.Time
		}
	}
	r.changes = append(r.changes, watched{Change: change, before: before, receivedAt: now})
	r.latest[object.GetUID()] = change
}

// Replay returns a checker that has seen all changes up to now, or the first *Violation.
// Any other error may pass.
func (r *Recording) Replay(ctx context.Context) (*Checker, error) {
	var live []runtime.Object
	for _, s := range r.sources {
		objects, _, err := list(ctx, s)
		if err != nil {
			return nil, err
		}
		live = append(live, objects...)
	}
	requests, err := r.cluster.Requests(r.namespace)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkCaughtUp(live); err != nil {
		return nil, errors.Join(r.err, err)
	}

	checker := New(Cluster{Runs: r.runs})
	slices.SortFunc(r.changes, func(a, b watched) int { return cmp.Compare(a.Version, b.Version) })
	for _, change := range withViews(withAuthors(r.changes, requests), r.listedAt) {
		if err := checker.Observe(change); err != nil {
			return nil, err
		}
	}
	return checker, r.err
}

// checkCaughtUp returns an error unless the recording ends with exactly the live objects. The caller holds the lock.
func (r *Recording) checkCaughtUp(live []runtime.Object) error {
	exists := map[types.UID]bool{}
	for _, item := range live {
		object := item.(metav1.Object)
		exists[object.GetUID()] = true
		if r.latest[object.GetUID()].Version != versionOf(object) {
			return fmt.Errorf("%s is still changing", object.GetName())
		}
	}
	for uid, change := range r.latest {
		if !change.Gone && !exists[uid] {
			return fmt.Errorf("%s is still changing", change.Object.GetName())
		}
	}
	return nil
}

// runs is Cluster.Runs. It goes by the digest that the kubelet reports.
func (r *Recording) runs(pod *corev1.Pod, container, image string) bool {
	digest := r.cluster.Registry.Digest(image)
	return slices.ContainsFunc(statusesOf(pod), func(status corev1.ContainerStatus) bool {
		return status.Name == container && digest != "" && strings.HasSuffix(status.ImageID, digest)
	})
}
