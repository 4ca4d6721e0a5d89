// Package owner finds the objects that one of Berth's kinds controls, and keeps what a
// controller remembers of each owner between syncs.
package owner

import (
	"context"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/loop"
	"github.com/berth-project/berth/internal/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Kind is a kind of the apps.kruise.io group.
type Kind string

// Is reports whether a reference names this kind, in any version.
func (k Kind) Is(apiVersion, kind string) bool {
	return kind == string(k) && strings.HasPrefix(apiVersion, v1alpha1.GroupName+"/")
}

// ControllerOf returns the object's controller reference if it is of this kind, else nil.
func (k Kind) ControllerOf(object metav1.Object) *metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil && k.Is(ref.APIVersion, ref.Kind) {
		return ref
	}
	return nil
}

// ControllerRef is the reference that an owner of this kind gives its objects.
func (k Kind) ControllerRef(owner metav1.Object) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, v1alpha1.SchemeGroupVersion.WithKind(string(k)))
}

// Enqueue queues the object's controller, after a moment in which other events can join this one.
func (k Kind) Enqueue(queue loop.Queue, object metav1.Object) {
	const batch = 20 * time.Millisecond
	if ref := k.ControllerOf(object); ref != nil {
		queue.AddAfter(cache.NewObjectName(object.GetNamespace(), ref.Name), batch)
	}
}

// Watch queues the controllers of an informer's objects.
func Watch[T Object](informer cache.TypedSharedIndexInformer[T], kind Kind) loop.Source {
	return loop.WatchEach(informer, func(queue loop.Queue, object T) { kind.Enqueue(queue, object) })
}

// IfUnchanged deletes an object only as it was read.
func IfUnchanged(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
}

func (k Kind) index() string { return "berth.dev/controlled-by-" + string(k) }

// An owner reference can only point into the object's own namespace, whatever its UID says.
func indexKey(namespace string, uid types.UID) string { return namespace + "/" + string(uid) }

// Object is a pointer to an API object.
type Object interface {
	cache.Object
	metav1.Object
}

// AddIndex prepares an informer for Reader.
func AddIndex[T Object](informer cache.TypedSharedIndexInformer[T], kind Kind) error {
	return loop.AddIndex(informer, kind.index(), func(object T) []string {
		if ref := kind.ControllerOf(object); ref != nil {
			return []string{indexKey(object.GetNamespace(), ref.UID)}
		}
		return nil
	})
}

// Reader reads what parent controls: from the cache, or out of the objects with a label, if one is given.
func Reader[T Object, L runtime.Object](
	indexer cache.TypedIndexer[T], kind Kind, parent metav1.Object, list func(context.Context, metav1.ListOptions) (L, error), label string,
) ownwrites.Reader[T] {
	return ownwrites.Reader[T]{
		CacheVersion: indexer.LastStoreSyncResourceVersion,
		Cached: func() ([]T, error) {
			return indexer.ByTypedIndex(kind.index(), indexKey(parent.GetNamespace(), parent.GetUID()))
		},
		Live: func(ctx context.Context) (controlled []T, version string, err error) {
			listed, err := list(ctx, metav1.ListOptions{LabelSelector: label})
			if err != nil {
				return nil, "", err
			}
			if version, err = meta.NewAccessor().ResourceVersion(listed); err != nil {
				return nil, "", err
			}
			err = meta.EachListItemWithAlloc(listed, func(item runtime.Object) error {
				if object := item.(T); metav1.IsControlledBy(object, parent) {
					controlled = append(controlled, object)
				}
				return nil
			})
			return controlled, version, err
		},
	}
}

// Memories holds one M per owner. The queue gives a key to one worker at a time, so an M
// needs no lock of its own. The zero value is ready to use.
type Memories[M any] struct {
	mu      sync.Mutex
	entries map[cache.ObjectName]remembered[M]
}

type remembered[M any] struct {
	uid    types.UID
	memory *M
}

// Of returns the owner's memory. A successor of the same name starts with a fresh one.
func (m *Memories[M]) Of(owner metav1.Object, fresh func() *M) *M {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := cache.MetaObjectToName(owner)
	if entry, found := m.entries[key]; found && entry.uid == owner.GetUID() {
		return entry.memory
	}
	if m.entries == nil {
		m.entries = map[cache.ObjectName]remembered[M]{}
	}
	m.entries[key] = remembered[M]{owner.GetUID(), fresh()}
	return m.entries[key].memory
}

// Peek returns the memory of whichever owner last had this name, or nil.
func (m *Memories[M]) Peek(key cache.ObjectName) *M {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries[key].memory
}

// Forget drops the memory of an owner that is gone.
func (m *Memories[M]) Forget(key cache.ObjectName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
