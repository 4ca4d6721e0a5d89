package loop

import (
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/reconcile/executor"
)

// Source turns one informer's events into keys.
type Source struct {
	informer cache.SharedInformer
	attach   func(klog.Logger, Queue) (cache.ResourceEventHandlerRegistration, error)
}

// Handler queues the keys that an event concerns. Before is nil for an addition and after for a deletion.
type Handler[T cache.Object] func(queue Queue, before, after T)

// Watch calls the handlers for every event. Each Watch has goroutines of its own that every event must wake,
// so a busy informer should get all its handlers in one.
func Watch[T cache.Object](informer cache.TypedSharedIndexInformer[T], handlers ...Handler[T]) Source {
	attach := func(logger klog.Logger, queue Queue) (cache.ResourceEventHandlerRegistration, error) {
		changed := func(before, after T) {
			for _, handle := range handlers {
				handle(queue, before, after)
			}
		}
		var none T
		return informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
			AddFunc:    func(object T) { changed(none, object) },
			UpdateFunc: changed,
			DeleteFunc: func(deleted cache.DeletedObject[T]) {
				if deleted.OptionalObj != none {
					changed(deleted.OptionalObj, none)
				}
			},
		}, cache.HandlerOptions{Logger: &logger})
	}
	return Source{informer: informer, attach: attach}
}

// BothSides calls enqueue for the object as it was, and as it is.
func BothSides[T cache.Object](enqueue func(queue Queue, object T)) Handler[T] {
	return func(queue Queue, before, after T) {
		var none T
		for _, object := range []T{before, after} {
			if object != none {
				enqueue(queue, object)
			}
		}
	}
}

// WatchEach calls enqueue for both sides of every event.
func WatchEach[T cache.Object](informer cache.TypedSharedIndexInformer[T], enqueue func(queue Queue, object T)) Source {
	return Watch(informer, BothSides(enqueue))
}

// WatchSelf queues the objects that the controller reconciles.
func WatchSelf[T cache.Object](informer cache.TypedSharedIndexInformer[T]) Source {
	return WatchEach(informer, func(queue Queue, object T) {
		queue.Add(cache.NewObjectName(object.GetNamespace(), object.GetName()))
	})
}

func (s Source) loggingTo(logger klog.Logger) executor.Source {
	attach := func(queue executor.Queue) (cache.ResourceEventHandlerRegistration, error) {
		return s.attach(logger, queue)
	}
	return executor.Source{Informer: s.informer, Attach: attach}
}
