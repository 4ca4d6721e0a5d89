package owner

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-project/berth/internal/kube/apilist"
)

// ListFunc is a typed client's List.
type ListFunc[L runtime.Object] func(context.Context, metav1.ListOptions) (L, error)

// List returns the objects that keep accepts, and the version of the list. It reads in pages.
func List[T Object, L runtime.Object](
	ctx context.Context, list ListFunc[L], options metav1.ListOptions, keep func(T) bool,
) (kept []T, version string, err error) {
	return apilist.Filter(ctx, list.inPages, options, keep)
}

// Lookup returns the object of a name, or the zero T.
func Lookup[T Object, L runtime.Object](
	ctx context.Context, list ListFunc[L], name string,
) (found T, version string, err error) {
	objects, version, err := apilist.Named[T](ctx, list.inPages, name)
	if len(objects) > 0 {
		found = objects[0]
	}
	return found, version, err
}

// inPages asks for one page after another, and joins them.
func (list ListFunc[L]) inPages(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	listed, _, err := pages.ListWithAlloc(ctx, options)
	return listed, err
}
