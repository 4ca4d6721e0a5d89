package narrowwatch

import (
	"cmp"
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

// Watch is one scope's objects.
type Watch[T any] struct {
	owner   *Watches[T]
	scope   Scope
	stop    context.CancelFunc
	holders sets.Set[cache.ObjectName]
	// byName is nil until the first list is in.
	byName map[string]T
	// refusal is why the API server turned the last list down, if it did.
	refusal error
}

// List returns the objects by name. It returns the API server's refusal if there is one, and otherwise
// ownwrites.ErrCacheBehind until the first list is in.
func (w *Watch[T]) List() (objects []T, err error) {
	w.owner.mu.Lock()
	defer w.owner.mu.Unlock()
	if w.refusal != nil || w.byName == nil {
		return nil, cmp.Or(w.refusal, ownwrites.ErrCacheBehind)
	}
	for _, name := range slices.Sorted(maps.Keys(w.byName)) {
		objects = append(objects, w.byName[name])
	}
	return objects, nil
}

func (w *Watch[T]) reflector() executor.Reflector {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := w.owner.list(ctx, w.scope, options)
			if refusesScope(err) {
				w.change(func() { w.refusal = err })
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if err := w.owner.opening.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer w.owner.opening.Release(1)
			return w.owner.watch(ctx, w.scope, options)
		},
	}
	return executor.Reflector{
		Example:   w.owner.example,
		Namespace: w.scope.Namespace,
		Selectors: w.scope.addedTo(metav1.ListOptions{}),
		Source:    cache.ToListWatcherWithWatchListSemantics(source, w.owner.client),
		Store:     store[T]{w},
	}
}

// refusesScope reports whether a list failed for lack of rights or for its selectors, so that the holders should say
// so and not wait.
func refusesScope(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}

// change edits the watch, and wakes its holders.
func (w *Watch[T]) change(edit func()) {
	w.owner.mu.Lock()
	defer w.owner.mu.Unlock()
	edit()
	byName := func(a, b cache.ObjectName) int { return cmp.Compare(a.String(), b.String()) }
	for _, holder := range slices.SortedFunc(maps.Keys(w.holders), byName) {
		w.owner.changed(holder)
	}
}

// store is a Watch as a cache.ReflectorStore.
type store[T any] struct{ *Watch[T] }

func (s store[T]) Add(item any) error { return s.Update(item) }

func (s store[T]) Update(item any) error {
	object := item.(apiobject.Object)
	kept := s.owner.keep(object)
	s.change(func() { s.byName[object.GetName()] = kept })
	return nil
}

func (s store[T]) Delete(item any) error {
	s.change(func() { delete(s.byName, item.(apiobject.Object).GetName()) })
	return nil
}

func (s store[T]) Replace(items []any, _ string) error {
	byName := map[string]T{}
	for _, item := range items {
		object := item.(apiobject.Object)
		byName[object.GetName()] = s.owner.keep(object)
	}
	s.change(func() {
		s.byName = byName
		s.refusal = nil
	})
	return nil
}

func (store[T]) Resync() error { return nil }
