// Package narrowwatch watches only the objects that someone has named, for as long as they need them.
//
// Each watch is a bare reflector. An informer's queues and goroutines would cost several times the memory.
package narrowwatch

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/reconcile/executor"
)

// mostOpening bounds the watches that are being opened. Whenever a connection is full, each of them dials a new one,
// and a start with a thousand would make hundreds of TLS handshakes.
const mostOpening = 8

// Scope is a namespace and selectors.
type Scope struct {
	Namespace, Labels, Fields string
}

// Named is the scope of one object.
func Named(namespace, name string) Scope {
	return Scope{Namespace: namespace, Fields: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
}

func (s Scope) addedTo(options metav1.ListOptions) metav1.ListOptions {
	options.LabelSelector = s.Labels
	options.FieldSelector = s.Fields
	return options
}

// Watches runs one watch per scope, shared by all who hold it.
type Watches[T any] struct {
	client   kubernetes.Interface
	executor executor.Executor
	example  runtime.Object
	keep     func(runtime.Object) T
	list     func(context.Context, Scope, metav1.ListOptions) (runtime.Object, error)
	watch    func(context.Context, Scope, metav1.ListOptions) (watch.Interface, error)
	opening  *semaphore.Weighted

	// mu also guards each Watch.
	mu      sync.Mutex
	ctx     context.Context
	changed func(holder cache.ObjectName)
	byScope map[Scope]*Watch[T]
	held    map[cache.ObjectName][]Scope
	running sync.WaitGroup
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

// Stop waits for the watches, once Start's context has ended.
func (w *Watches[T]) Stop() { w.running.Wait() }

// Hold replaces the scopes that holder needs, and returns their watches in the same order. With no scopes,
// holder needs none any more.
func (w *Watches[T]) Hold(holder cache.ObjectName, scopes ...Scope) []*Watch[T] {
	watches, opened := w.replaceScopes(holder, scopes)
	for _, start := range opened {
		start()
	}
	return watches
}

// Held returns the watch of a scope that holder holds, or nil.
func (w *Watches[T]) Held(holder cache.ObjectName, scope Scope) *Watch[T] {
	w.mu.Lock()
	defer w.mu.Unlock()
	if watch := w.byScope[scope]; watch != nil && watch.holders.Has(holder) {
		return watch
	}
	return nil
}

// replaceScopes leaves it to its caller to start the new watches, since they take the lock.
func (w *Watches[T]) replaceScopes(holder cache.ObjectName, scopes []Scope) (watches []*Watch[T], starts []func()) {
	w.mu.Lock()
	defer w.mu.Unlock()

	for scope := range sets.New(w.held[holder]...).Delete(scopes...) {
		w.removeHolder(scope, holder)
	}
	if len(scopes) == 0 {
		delete(w.held, holder)
	} else {
		w.held[holder] = scopes
	}

	for _, scope := range scopes {
		if w.byScope[scope] == nil {
			ctx, stop := context.WithCancel(w.ctx)
			watch := &Watch[T]{owner: w, scope: scope, stop: stop, holders: sets.New[cache.ObjectName]()}
			w.byScope[scope] = watch
			starts = append(starts, func() { w.executor.StartReflector(ctx, watch.reflector(), &w.running) })
		}
		w.byScope[scope].holders.Insert(holder)
		watches = append(watches, w.byScope[scope])
	}
	return watches, starts
}

// removeHolder stops a scope's watch when its last holder goes.
func (w *Watches[T]) removeHolder(scope Scope, holder cache.ObjectName) {
	watch := w.byScope[scope]
	watch.holders.Delete(holder)
	if watch.holders.Len() == 0 {
		watch.stop()
		delete(w.byScope, scope)
	}
}
