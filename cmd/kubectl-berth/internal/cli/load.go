package cli

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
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

// listFilter holds the selectors of a list.
type listFilter struct{ labels, fields string }

var everything listFilter

func labelled(key string) listFilter { return listFilter{labels: key} }

func named(name string) listFilter {
	return listFilter{fields: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
}

// selectedBy takes a spec's selector, since the status of a new workload has none yet. Without a valid one it selects
// all objects.
func selectedBy(selector *metav1.LabelSelector) listFilter {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return everything
	}
	return listFilter{labels: parsed.String()}
}

func (s listFilter) addedTo(options metav1.ListOptions) metav1.ListOptions {
	options.LabelSelector = s.labels
	options.FieldSelector = s.fields
	return options
}

// load lists the selected objects into a store. It makes the first list itself, since a reflector would retry
// a refused one for ever and tell nobody.
func load[L runtime.Object](
	ctx context.Context, client listWatcher[L], selected listFilter, mode loadMode,
) (cache.Store, error) {
	list, err := client.List(ctx, selected.addedTo(metav1.ListOptions{}))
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
		reflector := cache.NewReflector(selecting(client, selected), nil, store, 0)
		go reflector.RunWithContext(withoutLogs(ctx))
	}
	return store, nil
}

func selecting[L runtime.Object](client listWatcher[L], selected listFilter) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, selected.addedTo(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return client.Watch(ctx, selected.addedTo(options))
		},
	}
}

// withoutLogs silences client-go, whose complaints about a watch would garble the display.
func withoutLogs(ctx context.Context) context.Context {
	return klog.NewContext(ctx, logr.Discard())
}
