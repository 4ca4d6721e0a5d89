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

// Watch calls changed for every event. Before is nil for an addition and after for a deletion.
func Watch[T cache.Object](
	informer cache.TypedSharedIndexInformer[T], changed func(queue Queue, before, after T),
) Source {
	attach := func(logger klog.Logger, queue Queue) (cache.ResourceEventHandlerRegistration, error) {
		var none T
		return informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
			AddFunc:    func(object T) { changed(queue, none, object) },
			UpdateFunc: func(before, after T) { changed(queue, before, after) },
			DeleteFunc: func(deleted cache.DeletedObject[T]) {
				if deleted.OptionalObj != none {
					changed(queue, deleted.OptionalObj, none)
				}
			},
		}, cache.HandlerOptions{Logger: &logger})
	}
	return Source{informer: informer, attach: attach}
}

// WatchEach calls enqueue for both sides of every event.
func WatchEach[T cache.Object](informer cache.TypedSharedIndexInformer[T], enqueue func(queue Queue, object T)) Source {
	return Watch(informer, func(queue Queue, before, after T) {
		var none T
		for _, object := range []T{before, after} {
			if object != none {
				enqueue(queue, object)
			}
		}
	})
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
