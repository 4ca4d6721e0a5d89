package cli

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// loadMode says whether a store follows the changes to its objects.
type loadMode int

const (
	listOnce loadMode = iota
	// listAndWatch keeps the store current until the context ends.
	listAndWatch
)

// listWatcher is a typed client whose lists are of type L.
type listWatcher[L runtime.Object] interface {
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// load lists the objects that a label selector matches into a store. It makes the first list itself, since a reflector
// would retry a refused one for ever and tell nobody.
func load[L runtime.Object](
	ctx context.Context, client listWatcher[L], selector string, mode loadMode,
) (cache.Store, error) {
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	err = meta.EachListItem(list, func(object runtime.Object) error { return store.Add(object) })
	if err != nil {
		return nil, err
	}
	if mode == listAndWatch {
		// For a user who may not watch, the reflector lists again with backoff.
		reflector := cache.NewReflector(selecting(client, selector), nil, store, 0)
		go reflector.RunWithContext(withoutLogs(ctx))
	}
	return store, nil
}

func selecting[L runtime.Object](client listWatcher[L], selector string) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return client.Watch(ctx, options)
		},
	}
}

// withoutLogs silences client-go, whose complaints about a watch would garble the display.
func withoutLogs(ctx context.Context) context.Context {
	return klog.NewContext(ctx, logr.Discard())
}
