// Package ownwrites keeps a controller from planning on a cache that lacks its own writes.
package ownwrites

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
)

// Patience is how long a Ledger waits for the cache before it asks the API server.
const Patience = 10 * time.Second

// ErrCacheBehind ends a sync whose caches do not yet hold its own writes. It is no
// failure: the key keeps its backoff and is not retried before its wake-up or an event.
var ErrCacheBehind = errors.New("the cache does not hold the last writes yet")

// expectation is what the cache must show of one object.
type expectation struct {
	version    string // at least this version, while the object exists
	mustAppear bool   // the cache has yet to show it, so its absence proves nothing
	deleted    bool   // terminating or absent
}

// Ledger records one owner's writes to one resource. It is safe for concurrent use.
type Ledger[T metav1.Object] struct {
	clock clock.PassiveClock

	mu       sync.Mutex
	pending  map[types.UID]expectation
	unsure   bool
	deadline time.Time
	// listed are all that existed at listVersion. Until the cache gets there, it may yet show others that were gone by then.
	listed      sets.Set[types.UID]
	listVersion string
}

// NewLedger returns an empty ledger.
func NewLedger[T metav1.Object](clock clock.PassiveClock) *Ledger[T] {
	return &Ledger[T]{clock: clock, pending: map[types.UID]expectation{}}
}

// Created records the outcome of a write that makes the object the owner's.
func (l *Ledger[T]) Created(object T, err error) {
	l.record(object, err, func(e *expectation) { e.version, e.mustAppear = object.GetResourceVersion(), true })
}

// Changed records the outcome of an update or a patch.
func (l *Ledger[T]) Changed(object T, err error) {
	l.record(object, err, func(e *expectation) { e.version = object.GetResourceVersion() })
}

// Deleted records the outcome of a deletion.
func (l *Ledger[T]) Deleted(object T, err error) {
	if apierrors.IsNotFound(err) {
		err = nil
	}
	l.record(object, err, func(e *expectation) { e.deleted = true })
}

func (l *Ledger[T]) record(object T, err error, update func(*expectation)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.unsure = l.unsure || (!Refused(err) && !apierrors.IsTooManyRequests(err))
		return
	}
	e := l.pending[object.GetUID()]
	update(&e)
	l.pending[object.GetUID()] = e
	l.deadline = l.clock.Now().Add(Patience)
}

// Reader reads one owner's objects.
type Reader[T metav1.Object] struct {
	// CacheVersion is the store's LastStoreSyncResourceVersion. It may return "".
	CacheVersion func() string
	Cached       func() ([]T, error)
	// Live also returns the version of the list.
	Live func(context.Context) ([]T, string, error)
}

// Read returns the owner's objects with all recorded writes in them: from the cache if it
// has them, and from the API server if a write's outcome is unknown or the cache has had
// its time. Until then it returns ErrCacheBehind.
func (l *Ledger[T]) Read(ctx context.Context, reader Reader[T]) (objects []T, live bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	cacheVersion := reader.CacheVersion() // first, so that the objects are at least this new
	cached, err := reader.Cached()
	if err != nil {
		return nil, false, err
	}
	cached = l.withoutGhosts(cached, cacheVersion)
	if len(l.pending) == 0 && !l.unsure {
		return cached, false, nil
	}
	written := make(map[types.UID]T, len(l.pending))
	for _, object := range cached {
		if _, pending := l.pending[object.GetUID()]; pending {
			written[object.GetUID()] = object
		}
	}
	missed := l.strikeOff(written, cacheVersion)
	if !l.unsure && len(l.pending) == 0 {
		return cached, false, nil
	}
	if !l.unsure && !missed && l.clock.Now().Before(l.deadline) {
		return nil, false, ErrCacheBehind
	}

	objects, listVersion, err := reader.Live(ctx)
	if err != nil {
		return nil, false, err
	}
	l.listed, l.listVersion = sets.New[types.UID](), listVersion
	l.expectDifferences(objects, cached)
	return objects, true, nil
}

func (l *Ledger[T]) withoutGhosts(cached []T, cacheVersion string) []T {
	if AtLeast(cacheVersion, l.listVersion) {
		l.listed, l.listVersion = nil, ""
		return cached
	}
	return slices.DeleteFunc(cached, func(object T) bool {
		return !l.listed.Has(object.GetUID()) && AtLeast(l.listVersion, object.GetResourceVersion())
	})
}

// Behind reports whether the cache may still lack a write, so that the owner needs a wake-up.
func (l *Ledger[T]) Behind() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unsure || len(l.pending) > 0
}

// strikeOff drops the expectations that the cache meets. It reports whether the cache
// has passed a creation without showing it: the object is gone, or its event was lost.
func (l *Ledger[T]) strikeOff(cached map[types.UID]T, cacheVersion string) (missed bool) {
	for uid, e := range l.pending {
		object, found := cached[uid]
		switch {
		case !found && e.mustAppear:
			missed = missed || (e.version != "" && AtLeast(cacheVersion, e.version))
		case !found, AtLeast(object.GetResourceVersion(), e.version) && (!e.deleted || object.GetDeletionTimestamp() != nil):
			delete(l.pending, uid)
		default:
			e.mustAppear = false
			l.pending[uid] = e
		}
	}
	return missed
}

// expectDifferences starts afresh: the cache is trusted again once it has caught up with live.
func (l *Ledger[T]) expectDifferences(live, stale []T) {
	cached := make(map[types.UID]T, len(stale))
	for _, object := range stale {
		cached[object.GetUID()] = object
	}
	l.pending, l.unsure, l.deadline = map[types.UID]expectation{}, false, l.clock.Now().Add(Patience)
	for _, object := range live {
		l.listed.Insert(object.GetUID())
		old, found := cached[object.GetUID()]
		if !found || !AtLeast(old.GetResourceVersion(), object.GetResourceVersion()) {
			l.pending[object.GetUID()] = expectation{version: object.GetResourceVersion(), mustAppear: !found}
		}
	}
}

// AtLeast compares two versions of one resource. Every version is at least "".
func AtLeast(version, floor string) bool {
	if floor == "" || version == floor {
		return true
	}
	order, err := resourceversion.CompareResourceVersion(version, floor)
	return err == nil && order >= 0
}
