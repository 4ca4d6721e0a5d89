package owner

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

// Scope says which objects of one resource a parent reads.
type Scope[T Object] struct {
	Kind   apiobject.Kind
	Parent metav1.Object
	// Label, if set, is one that they all have.
	Label string
	// Selector, if set, narrows what is listed from the API server. It must imply Label.
	Selector string
	// Adopts, if set, adds the objects that have no controller and that it accepts. It needs AddOrphanIndex.
	Adopts func(T) bool
}

func (s Scope[T]) holds(object T) bool {
	if _, labelled := object.GetLabels()[s.Label]; s.Label != "" && !labelled {
		return false
	}
	if metav1.GetControllerOfNoCopy(object) == nil {
		return s.Adopts != nil && s.Adopts(object)
	}
	return metav1.IsControlledBy(object, s.Parent)
}

func (s Scope[T]) cached(indexer cache.TypedIndexer[T]) ([]T, error) {
	objects, err := Controlled(indexer, s.Kind, s.Parent.GetNamespace(), s.Parent.GetName())
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(object T) bool { return !metav1.IsControlledBy(object, s.Parent) })
	if s.Adopts == nil {
		return objects, nil
	}
	orphans, err := indexer.ByTypedIndex(orphanIndex(s.Label), s.Parent.GetNamespace())
	if err != nil {
		return nil, err
	}
	orphans = slices.DeleteFunc(orphans, func(orphan T) bool {
		// An object that was orphaned between the two reads is in both.
		sameObject := func(object T) bool { return object.GetUID() == orphan.GetUID() }
		return !s.Adopts(orphan) || slices.ContainsFunc(objects, sameObject)
	})
	return append(objects, orphans...), nil
}

// ReaderOf reads a scope, from the cache or from the API server.
func ReaderOf[T Object, L runtime.Object](
	indexer cache.TypedIndexer[T], list ListFunc[L], scope Scope[T],
) ownwrites.Reader[T] {
	cached := func() ([]T, error) { return scope.cached(indexer) }
	return ReaderWhere(indexer, cached, list, cmp.Or(scope.Selector, scope.Label), scope.holds)
}

// ReaderWhere reads the objects that holds accepts: through cached, or out of those that a label selector lists.
func ReaderWhere[T Object, L runtime.Object](
	indexer cache.TypedIndexer[T], cached func() ([]T, error), list ListFunc[L], selector string, holds func(T) bool,
) ownwrites.Reader[T] {
	return ownwrites.Reader[T]{
		CacheVersion: indexer.LastStoreSyncResourceVersion,
		Cached:       cached,
		Selector:     selector,
		Live: func(ctx context.Context) ([]T, string, error) {
			return List(ctx, list, metav1.ListOptions{LabelSelector: selector}, holds)
		},
		Lookup: func(ctx context.Context, name string) ([]T, string, error) {
			var none T
			object, version, err := Lookup[T](ctx, list, name)
			if object == none || !holds(object) {
				return nil, version, err
			}
			return []T{object}, version, nil
		},
	}
}

// Reader reads what parent controls: from the cache, or out of the objects with a label, if one is given.
func Reader[T Object, L runtime.Object](
	indexer cache.TypedIndexer[T], kind apiobject.Kind, parent metav1.Object, list ListFunc[L], label string,
) ownwrites.Reader[T] {
	return ReaderOf(indexer, list, Scope[T]{Kind: kind, Parent: parent, Label: label})
}

// ShowsPredecessor reports whether the cache holds an object of an earlier parent of the same name.
func ShowsPredecessor[T Object](indexer cache.TypedIndexer[T], kind apiobject.Kind, parent metav1.Object) bool {
	// Only a missing index is an error, and the reader reports that.
	objects, _ := Controlled(indexer, kind, parent.GetNamespace(), parent.GetName())
	return slices.ContainsFunc(objects, func(object T) bool {
		return !metav1.IsControlledBy(object, parent) && object.GetDeletionTimestamp() == nil
	})
}
