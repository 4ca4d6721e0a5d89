package ownwrites

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/timing"
)

// Latest remembers the result of the last write to one object, which stands in for the
// cached copy until that has caught up. The zero value is ready to use.
type Latest[T metav1.Object] struct {
	written T
	valid   bool
	// outdated is a version that a write has failed on, and since is when Refresh first met it.
	outdated string
	since    time.Time
}

// Wrote records a write's result.
func (l *Latest[T]) Wrote(object T) { l.written, l.valid = object, true }

// Or returns the newer of the cached object and the last write's result.
func (l *Latest[T]) Or(cached T) T {
	if l.valid && !apiobject.VersionAtLeast(cached.GetResourceVersion(), l.written.GetResourceVersion()) {
		return l.written
	}
	*l = Latest[T]{outdated: l.outdated, since: l.since}
	return cached
}

// Set writes one member of *object, provided that it has not changed, and leaves the result there.
func (l *Latest[T]) Set(ctx context.Context, client jsonpatch.Client[T], object *T, path string, value any, subresources ...string) error {
	patch := jsonpatch.For(*object).AtVersion((*object).GetResourceVersion()).Add(path, value)
	patched, err := jsonpatch.Send(ctx, client, patch, subresources...)
	if err == nil {
		*object = patched
		l.Wrote(patched)
	} else if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		l.outdated, l.since = (*object).GetResourceVersion(), time.Time{}
	}
	return err
}

// Refresh returns ErrCacheBehind while a write has shown *owner to be edited or deleted. Acting on it
// further would, for one, make again all that the garbage collector removes. Once the cache has had its
// time, it puts the API server's version there. It lists, because Berth's roles do not allow get.
func Refresh[T metav1.Object, L runtime.Object](
	ctx context.Context, l *Latest[T], owner *T, list func(context.Context, metav1.ListOptions) (L, error), now time.Time, alarm *timing.Alarm,
) error {
	if l.outdated == "" || l.outdated != (*owner).GetResourceVersion() {
		return nil
	}
	if l.since.IsZero() {
		l.since = now
	}
	if now.Sub(l.since) >= Patience {
		listed, err := list(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", (*owner).GetName()).String()})
		if err != nil {
			return err
		}
		items, err := meta.ExtractList(listed)
		if err != nil {
			return err
		}
		for _, item := range items {
			if live := item.(T); live.GetUID() == (*owner).GetUID() {
				*owner, l.outdated = live, ""
				l.Wrote(live)
				return nil
			}
		}
		l.since = now
	}
	alarm.At(l.since.Add(Patience))
	return ErrCacheBehind
}
