package ownwrites

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/kube/apilist"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/timing"
)

// Latest remembers the result of the last write to one object, which stands in for the
// cached copy until that has caught up. The zero value is ready to use.
type Latest[T metav1.Object] struct {
	written T
	valid   bool
	// outdated is a version that a write has failed on, and waitingSince is when Refresh began to wait for a newer one.
	outdated     string
	waitingSince time.Time
}

// Wrote records a write's result.
func (l *Latest[T]) Wrote(object T) {
	l.written = object
	l.valid = true
}

// Or returns the newer of the cached object and the last write's result. It forgets a result that the cache has.
func (l *Latest[T]) Or(cached T) T {
	if l.valid && !apiobject.VersionAtLeast(cached.GetResourceVersion(), l.written.GetResourceVersion()) {
		return l.written
	}
	var none T
	l.written = none
	l.valid = false
	return cached
}

// Set writes one member of *object, provided that it has not changed, and leaves the result there.
func (l *Latest[T]) Set(
	ctx context.Context, client jsonpatch.Client[T], object *T, path string, value any, subresources ...string,
) error {
	version := (*object).GetResourceVersion()
	patch := jsonpatch.For(*object).AtVersion(version).Add(path, value)
	patched, err := jsonpatch.Send(ctx, client, patch, subresources...)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		l.outdated = version
		l.waitingSince = time.Time{}
	}
	if err != nil {
		return err
	}
	*object = patched
	l.Wrote(patched)
	return nil
}

// Refresh returns ErrCacheBehind while a write has shown *owner to be edited or deleted. Acting on it
// further would, for one, make again all that the garbage collector removes. Once the cache has had its
// time, it puts the API server's version there.
func Refresh[T metav1.Object, L runtime.Object](
	ctx context.Context, l *Latest[T], owner *T, list apilist.Func[L], now time.Time, alarm *timing.Alarm,
) error {
	if l.outdated == "" || l.outdated != (*owner).GetResourceVersion() {
		return nil
	}
	if l.waitingSince.IsZero() {
		l.waitingSince = now
	}
	if alarm.WaitUntil(l.waitingSince.Add(Patience), now) {
		return ErrCacheBehind
	}

	live, _, err := apilist.Named[T](ctx, list, (*owner).GetName())
	if err != nil {
		return err
	}
	if len(live) == 0 || live[0].GetUID() != (*owner).GetUID() {
		// The owner is gone, and the cache gets more time to show that.
		l.waitingSince = now
		alarm.At(now.Add(Patience))
		return ErrCacheBehind
	}
	*owner = live[0]
	l.outdated = ""
	l.Wrote(live[0])
	return nil
}
