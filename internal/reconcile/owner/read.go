package owner

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

// ListFunc is a typed client's List.
type ListFunc[L runtime.Object] func(context.Context, metav1.ListOptions) (L, error)

// List returns the objects that keep accepts, and the version of the list. It reads in pages.
func List[T Object, L runtime.Object](
	ctx context.Context, list ListFunc[L], options metav1.ListOptions, keep func(T) bool,
) (kept []T, version string, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	listed, _, err := pages.ListWithAlloc(ctx, options)
	if err != nil {
		return nil, "", err
	}
	version, err = meta.NewAccessor().ResourceVersion(listed)
	if err != nil {
		return nil, "", err
	}
	err = meta.EachListItemWithAlloc(listed, func(item runtime.Object) error {
		if object := item.(T); keep(object) {
			kept = append(kept, object)
		}
		return nil
	})
	return kept, version, err
}

// Lookup returns the object of a name, or the zero T. It lists, because Berth's roles seldom allow get.
func Lookup[T Object, L runtime.Object](
	ctx context.Context, list ListFunc[L], name string,
) (found T, version string, err error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
	objects, version, err := List(ctx, list, options, func(object T) bool { return object.GetName() == name })
	if len(objects) > 0 {
		found = objects[0]
	}
	return found, version, err
}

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
	objects, err := indexer.ByTypedIndex(controllerIndex(s.Kind), indexKey(s.Parent.GetNamespace(), s.Parent.GetName()))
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
	return ownwrites.Reader[T]{
		CacheVersion: indexer.LastStoreSyncResourceVersion,
		Cached:       func() ([]T, error) { return scope.cached(indexer) },
		Live: func(ctx context.Context) ([]T, string, error) {
			options := metav1.ListOptions{LabelSelector: scope.Label}
			if scope.Selector != "" {
				options.LabelSelector = scope.Selector
			}
			return List(ctx, list, options, scope.holds)
		},
		Lookup: func(ctx context.Context, name string) ([]T, string, error) {
			var none T
			object, version, err := Lookup[T](ctx, list, name)
			if object == none || !scope.holds(object) {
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
	objects, _ := indexer.ByTypedIndex(controllerIndex(kind), indexKey(parent.GetNamespace(), parent.GetName()))
	return slices.ContainsFunc(objects, func(object T) bool {
		return !metav1.IsControlledBy(object, parent) && object.GetDeletionTimestamp() == nil
	})
}

func controllerIndex(kind apiobject.Kind) string { return "berth.dev/controlled-by-" + string(kind) }

// An owner reference can only point into the object's own namespace.
func indexKey(namespace, parent string) string { return namespace + "/" + parent }

// AddIndex prepares an informer for a reader.
func AddIndex[T Object](informer cache.TypedSharedIndexInformer[T], kind apiobject.Kind) error {
	return loop.AddIndex(informer, controllerIndex(kind), func(object T) []string {
		if ref := kind.ControllerOf(object); ref != nil {
			return []string{indexKey(object.GetNamespace(), ref.Name)}
		}
		return nil
	})
}

func orphanIndex(label string) string { return "berth.dev/orphans-with-" + label }

// IsOrphan reports whether an object has the label and no controller.
func IsOrphan(object metav1.Object, label string) bool {
	_, labelled := object.GetLabels()[label]
	return labelled && metav1.GetControllerOfNoCopy(object) == nil
}

// AddOrphanIndex prepares an informer for a scope with this label that adopts.
func AddOrphanIndex[T Object](informer cache.TypedSharedIndexInformer[T], label string) error {
	return loop.AddIndex(informer, orphanIndex(label), func(object T) []string {
		if IsOrphan(object, label) {
			return []string{object.GetNamespace()}
		}
		return nil
	})
}
