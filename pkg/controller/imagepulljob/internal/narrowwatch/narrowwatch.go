// Package narrowwatch watches only the objects that someone has named, for as long as they need them.
package narrowwatch

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

// Scope is a namespace and selectors.
type Scope struct {
	Namespace, Labels, Fields string
}

func (s Scope) restrict(options *metav1.ListOptions) {
	options.LabelSelector = s.Labels
	options.FieldSelector = s.Fields
}

// Watches runs one informer per scope, shared by all who hold it.
type Watches[T cache.Object] struct {
	executor    executor.Executor
	example     runtime.Object
	newInformer func(Scope) cache.SharedIndexInformer
	trim        func(T) T

	mu      sync.Mutex
	ctx     context.Context
	changed func(holder cache.ObjectName)
	byScope map[Scope]*Watch[T]
	held    map[cache.ObjectName][]Scope
	running sync.WaitGroup
}

// Watch is one scope's objects.
type Watch[T cache.Object] struct {
	owner    *Watches[T]
	informer cache.SharedIndexInformer
	stop     context.CancelFunc
	holders  sets.Set[cache.ObjectName]
	// refusal is why the API server turned the last list down, if it did.
	refusal error
}

// Start must come before Hold. changed is told whose objects have changed.
func (w *Watches[T]) Start(ctx context.Context, changed func(holder cache.ObjectName)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ctx = ctx
	w.changed = changed
	w.byScope = map[Scope]*Watch[T]{}
	w.held = map[cache.ObjectName][]Scope{}
}

// Stop waits for the informers, once Start's context has ended.
func (w *Watches[T]) Stop() { w.running.Wait() }

// Hold replaces the scopes that holder needs, and returns their watches in the same order. With no scopes,
// holder needs none any more.
func (w *Watches[T]) Hold(holder cache.ObjectName, scopes ...Scope) []*Watch[T] {
	w.mu.Lock()
	defer w.mu.Unlock()

	for _, scope := range w.held[holder] {
		if !slices.Contains(scopes, scope) {
			w.removeHolder(scope, holder)
		}
	}
	if len(scopes) == 0 {
		delete(w.held, holder)
	} else {
		w.held[holder] = scopes
	}

	watches := make([]*Watch[T], len(scopes))
	for i, scope := range scopes {
		if w.byScope[scope] == nil {
			w.byScope[scope] = w.open(scope)
		}
		watches[i] = w.byScope[scope]
		watches[i].holders.Insert(holder)
	}
	return watches
}

// removeHolder stops a scope's informer when its last holder goes.
func (w *Watches[T]) removeHolder(scope Scope, holder cache.ObjectName) {
	watch := w.byScope[scope]
	if watch == nil {
		return // the holder named the scope twice
	}
	watch.holders.Delete(holder)
	if watch.holders.Len() == 0 {
		watch.stop()
		delete(w.byScope, scope)
	}
}

func (w *Watches[T]) open(scope Scope) *Watch[T] {
	ctx, stop := context.WithCancel(w.ctx)
	watch := &Watch[T]{
		owner:   w,
		stop:    stop,
		holders: sets.New[cache.ObjectName](),
	}
	informer := executor.Informer{
		Example:   w.example,
		Namespace: scope.Namespace,
		Selectors: metav1.ListOptions{LabelSelector: scope.Labels, FieldSelector: scope.Fields},
		New:       func() cache.SharedIndexInformer { return w.newInformer(scope) },
		Prepare:   func(informer cache.SharedIndexInformer) { w.prepare(watch, informer) },
		Synced:    func() { watch.notify(nil) },
	}
	w.executor.StartInformer(ctx, informer, &w.running)
	return watch
}

func (w *Watches[T]) prepare(watch *Watch[T], informer cache.SharedIndexInformer) {
	watch.informer = informer
	// These fail only on an informer that has started.
	_ = watch.informer.SetTransform(func(object any) (any, error) {
		if typed, ok := object.(T); ok {
			return w.trim(typed), nil
		}
		return object, nil
	})
	_ = watch.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if refusesScope(err) {
			watch.notify(err)
		}
		cache.DefaultWatchErrorHandler(ctx, r, err)
	})
	_, _ = watch.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { watch.notify(nil) },
		UpdateFunc: func(_, _ any) { watch.notify(nil) },
		DeleteFunc: func(any) { watch.notify(nil) },
	})
}

// refusesScope reports whether a list failed for lack of rights or for its selectors, so that the holders should say
// so and not wait.
func refusesScope(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}

// notify wakes the holders, and records whether the API server is refusing the watch.
func (w *Watch[T]) notify(refusal error) {
	w.owner.mu.Lock()
	defer w.owner.mu.Unlock()
	w.refusal = refusal
	for holder := range w.holders {
		w.owner.changed(holder)
	}
}

// List returns the objects. Until the first list is in, it returns the API server's
// refusal if there is one, else ownwrites.ErrCacheBehind.
func (w *Watch[T]) List() (objects []T, err error) {
	if !w.informer.HasSynced() {
		w.owner.mu.Lock()
		defer w.owner.mu.Unlock()
		if w.refusal != nil {
			return nil, w.refusal
		}
		return nil, ownwrites.ErrCacheBehind
	}
	for _, object := range w.informer.GetStore().List() {
		objects = append(objects, object.(T))
	}
	return objects, nil
}
