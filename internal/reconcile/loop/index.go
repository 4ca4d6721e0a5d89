package loop

import (
	"k8s.io/client-go/tools/cache"
)

// AddIndex adds an index, unless another controller on the same informer already has.
func AddIndex[T cache.Object](informer cache.TypedSharedIndexInformer[T], name string, keys func(T) []string) error {
	if _, exists := informer.GetIndexer().GetIndexers()[name]; exists {
		return nil
	}
	index := func(object T) ([]string, error) { return keys(object), nil }
	return informer.AddTypedIndexers(cache.TypedIndexers[T]{name: index})
}

// AddNamespaceIndex lets the informer's lister list by namespace. Generated informers have the index already.
func AddNamespaceIndex(informer cache.SharedIndexInformer) error {
	if _, exists := informer.GetIndexer().GetIndexers()[cache.NamespaceIndex]; exists {
		return nil
	}
	return informer.AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}
