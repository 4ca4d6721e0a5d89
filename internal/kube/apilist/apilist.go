// Package apilist reads objects through a typed client's List.
package apilist

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
)

// Func is a typed client's List.
type Func[L runtime.Object] = func(context.Context, metav1.ListOptions) (L, error)

// Filter returns the listed objects that keep accepts, and the version of the list.
func Filter[T metav1.Object, L runtime.Object](
	ctx context.Context, list Func[L], options metav1.ListOptions, keep func(T) bool,
) (kept []T, version string, err error) {
	listed, err := list(ctx, options)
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

// Named returns the one object of a name or none, and the version of the list. It stands in for a get, which Berth's
// roles seldom allow.
func Named[T metav1.Object, L runtime.Object](
	ctx context.Context, list Func[L], name string,
) (found []T, version string, err error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
	return Filter(ctx, list, options, func(object T) bool { return object.GetName() == name })
}
