// Package owner finds the objects that one of Berth's kinds controls, and keeps what a
// controller remembers of each owner between syncs.
package owner

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
)

// Key is an owner's key in its controller's queue. The built-in kinds share one queue, so theirs are like
// Deployment/web.
func Key(kind apiobject.Kind, namespace, name string) cache.ObjectName {
	if kind.IsBuiltIn() {
		name = string(kind) + "/" + name
	}
	return cache.NewObjectName(namespace, name)
}

// Enqueue queues the object's controller, after a moment in which other events can join this one.
func Enqueue(queue loop.Queue, kind apiobject.Kind, object metav1.Object) {
	const batch = 20 * time.Millisecond
	if ref := kind.ControllerOf(object); ref != nil {
		queue.AddAfter(Key(kind, object.GetNamespace(), ref.Name), batch)
	}
}

// Watch queues the controllers of an informer's objects.
func Watch[T Object](informer cache.TypedSharedIndexInformer[T], kind apiobject.Kind) loop.Source {
	return loop.WatchEach(informer, func(queue loop.Queue, object T) { Enqueue(queue, kind, object) })
}

// Object is a pointer to an API object.
type Object interface {
	cache.Object
	metav1.Object
}
