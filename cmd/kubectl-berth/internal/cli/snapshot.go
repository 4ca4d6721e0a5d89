package cli

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// listWatcher is a typed client whose lists are of type L.
type listWatcher[L runtime.Object] interface {
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// load lists objects into a store. If the session follows changes, a watch keeps the store current until ctx ends.
func load[L runtime.Object](
	ctx context.Context, s *session, client listWatcher[L], selector string,
) (cache.Store, error) {
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	err = meta.EachListItem(list, func(object runtime.Object) error { return store.Add(object) })
	if err != nil || !s.following {
		return store, err
	}

	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return client.Watch(ctx, options)
		},
	}
	// For a user who may not watch, the reflector lists again with backoff. Its complaints would garble the display.
	go cache.NewReflector(source, nil, store, 0).RunWithContext(klog.NewContext(ctx, logr.Discard()))
	return store, nil
}

func controlled[T metav1.Object](store cache.Store, set *v1alpha1.CloneSet) (objects []T) {
	for _, item := range store.List() {
		if object, ok := item.(T); ok && metav1.IsControlledBy(object, set) {
			objects = append(objects, object)
		}
	}
	return objects
}

func historyIn(revisions cache.Store, set *v1alpha1.CloneSet) revision.History {
	var decoded []*revision.Revision
	for _, object := range controlled[*appsv1.ControllerRevision](revisions, set) {
		decoded = append(decoded, revision.Decode(object))
	}
	return revision.NewHistory(decoded...)
}

func (s *session) history(ctx context.Context, set *v1alpha1.CloneSet) (revision.History, error) {
	revisions, err := load(ctx, s, s.kube.AppsV1().ControllerRevisions(set.Namespace), revision.HashLabel)
	if err != nil {
		return nil, err
	}
	return historyIn(revisions, set), nil
}

// nodeImageLookup lists the NodeImages when the planner first asks for one, as it does only for pods to update.
func (s *session) nodeImageLookup(ctx context.Context) func(name string) *v1alpha1.NodeImage {
	loadOnce := sync.OnceValues(func() (cache.Store, error) {
		return load(ctx, s, s.berth.AppsV1alpha1().NodeImages(), "")
	})
	return func(name string) *v1alpha1.NodeImage {
		store, err := loadOnce()
		if err != nil {
			return nil
		}
		item, _, _ := store.GetByKey(name)
		nodeImage, _ := item.(*v1alpha1.NodeImage)
		return nodeImage
	}
}

// observation holds what the controller would read for a set. What the user may not read of images counts as absent.
type observation struct {
	revisions, pods cache.Store
	// jobs is nil if they cannot be listed.
	jobs      cache.Store
	nodeImage func(name string) *v1alpha1.NodeImage
}

func (s *session) observe(ctx context.Context, set *v1alpha1.CloneSet) (*observation, error) {
	revisions, err := load(ctx, s, s.kube.AppsV1().ControllerRevisions(set.Namespace), revision.HashLabel)
	if err != nil {
		return nil, err
	}
	pods, err := load(ctx, s, s.kube.CoreV1().Pods(set.Namespace), podSelector(set))
	if err != nil {
		return nil, err
	}
	jobs, _ := load(ctx, s, s.berth.AppsV1alpha1().ImagePullJobs(set.Namespace), "")
	return &observation{revisions: revisions, pods: pods, jobs: jobs, nodeImage: s.nodeImage}, nil
}

// podSelector takes the spec's, since the status of a new set has none yet. Without a valid one it selects all.
func podSelector(set *v1alpha1.CloneSet) string {
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err != nil {
		return ""
	}
	return selector.String()
}

func (o *observation) snapshot(set *v1alpha1.CloneSet) preview.Snapshot {
	snapshot := preview.Snapshot{
		Set: set, History: historyIn(o.revisions, set), Pods: controlled[*corev1.Pod](o.pods, set),
	}
	if update := snapshot.History.Named(set.Status.UpdateRevision); update != nil && update.Template != nil {
		snapshot.Update = update
	}
	if o.jobs != nil {
		snapshot.Pulls = &preview.Pulls{
			Jobs: controlled[*v1alpha1.ImagePullJob](o.jobs, set),
			Node: func(name string) (*corev1.Node, *v1alpha1.NodeImage) { return nil, o.nodeImage(name) },
		}
	}
	return snapshot
}
