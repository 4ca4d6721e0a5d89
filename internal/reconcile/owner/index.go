package owner

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
)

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

// Controlled returns the cached objects whose controller has this kind and name. It needs AddIndex.
func Controlled[T Object](indexer cache.TypedIndexer[T], kind apiobject.Kind, namespace, name string) ([]T, error) {
	return indexer.ByTypedIndex(controllerIndex(kind), indexKey(namespace, name))
}
