package ownwrites

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/jsonpatch"
)

// Latest remembers the result of the last write to one object, which stands in for the
// cached copy until that has caught up. The zero value is ready to use.
type Latest[T metav1.Object] struct {
	written T
	valid   bool
}

// Wrote records a write's result.
func (l *Latest[T]) Wrote(object T) { l.written, l.valid = object, true }

// Or returns the newer of the cached object and the last write's result.
func (l *Latest[T]) Or(cached T) T {
	if l.valid && !AtLeast(cached.GetResourceVersion(), l.written.GetResourceVersion()) {
		return l.written
	}
	*l = Latest[T]{}
	return cached
}

// Set writes one member of *object, provided that it has not changed, and leaves the result there.
func (l *Latest[T]) Set(ctx context.Context, client jsonpatch.Client[T], object *T, path string, value any, subresources ...string) error {
	patch := jsonpatch.For(*object).AtVersion((*object).GetResourceVersion()).Add(path, value)
	patched, err := jsonpatch.Send(ctx, client, patch, subresources...)
	if err == nil {
		*object = patched
		l.Wrote(patched)
	}
	return err
}
