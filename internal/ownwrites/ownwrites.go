// Package ownwrites keeps a controller from planning on a cache that lacks its own writes.
package ownwrites

import (
	"context"
	"errors"
	"maps"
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

// Beyond these, one list is cheaper than a lookup for each write, or than remembering their answers.
const (
	mostLookups = 20
	mostAnswers = 200
)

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
	deadline time.Time
	// unsureOf names the objects of writes whose outcome is unknown. If unsure is set, it could be any object.
	unsureOf sets.Set[string]
	unsure   bool
	// listed is the last list, and lookedUp the lookups since, by name.
	listed   answer
	lookedUp map[string]answer
	// hiding says that the last read left out an object that the cache shows.
	hiding bool
}

// answer is all that the API server had at a version. Until the cache
// gets there, it may yet show others that were gone by then.
type answer struct {
	uids    sets.Set[types.UID]
	version string
}

func newAnswer[T metav1.Object](objects []T, version string) answer {
	a := answer{uids: sets.New[types.UID](), version: version}
	for _, object := range objects {
		a.uids.Insert(object.GetUID())
	}
	return a
}

func (a answer) excludes(object metav1.Object) bool {
	return a.version != "" && !a.uids.Has(object.GetUID()) && AtLeast(a.version, object.GetResourceVersion())
}

// NewLedger returns an empty ledger.
func NewLedger[T metav1.Object](clock clock.PassiveClock) *Ledger[T] {
	return &Ledger[T]{
		clock:    clock,
		pending:  map[types.UID]expectation{},
		unsureOf: sets.New[string](),
		lookedUp: map[string]answer{},
	}
}

// Created records the outcome of a write that makes the object the owner's.
func (l *Ledger[T]) Created(object T, err error) { l.CreatedAs("", object, err) }

// CreatedAs is Created with the object's name, so that an unknown outcome costs a lookup instead of a list.
func (l *Ledger[T]) CreatedAs(name string, object T, err error) {
	l.record(name, object, err, func(e *expectation) { e.version, e.mustAppear = object.GetResourceVersion(), true })
}

// Changed records the outcome of an update or a patch.
func (l *Ledger[T]) Changed(object T, err error) { l.ChangedAs("", object, err) }

// ChangedAs is Changed with the object's name.
func (l *Ledger[T]) ChangedAs(name string, object T, err error) {
	l.record(name, object, err, func(e *expectation) { e.version = object.GetResourceVersion() })
}

// Deleted records the outcome of a deletion.
func (l *Ledger[T]) Deleted(object T, err error) {
	if apierrors.IsNotFound(err) {
		err = nil
	}
	l.record(object.GetName(), object, err, func(e *expectation) { e.deleted = true })
}

// Doubt makes the next read ask the API server.
func (l *Ledger[T]) Doubt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsure = true
}

func (l *Ledger[T]) record(name string, object T, err error, update func(*expectation)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if Refused(err) || apierrors.IsTooManyRequests(err) {
		return
	}
	if err != nil {
		l.unsureOf.Insert(name)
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
	// Lookup, if set, is Live for the object of one name.
	Lookup func(ctx context.Context, name string) ([]T, string, error)
}

// Read returns the owner's objects with all recorded writes in them: from the cache if it
// has them, and from the API server once the cache has had its time. Until then it returns
// ErrCacheBehind. It asks the API server what became of a write whose outcome is unknown.
func (l *Ledger[T]) Read(ctx context.Context, reader Reader[T]) (objects []T, live bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	if err := l.settleUnknownOutcomes(ctx, reader); err != nil {
		return nil, false, err
	}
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
	l.listed = newAnswer(objects, listVersion)
	clear(l.lookedUp)
	l.hiding = slices.ContainsFunc(cached, func(object T) bool { return l.listed.excludes(object) })
	l.expectDifferences(objects, cached)
	return objects, true, nil
}

// settleUnknownOutcomes expects of the cache what the API server has of each such object, or else calls for a list.
func (l *Ledger[T]) settleUnknownOutcomes(ctx context.Context, reader Reader[T]) error {
	if len(l.unsureOf) == 0 {
		return nil
	}
	tooMany := len(l.unsureOf) > mostLookups || len(l.lookedUp) > mostAnswers
	if l.unsure || tooMany || l.unsureOf.Has("") || reader.Lookup == nil {
		l.unsure = true
		clear(l.unsureOf)
		return nil
	}
	for _, name := range sets.List(l.unsureOf) {
		objects, version, err := reader.Lookup(ctx, name)
		if err != nil {
			return err
		}
		l.unsureOf.Delete(name)
		l.lookedUp[name] = newAnswer(objects, version)
		for _, object := range objects {
			l.pending[object.GetUID()] = expectation{version: object.GetResourceVersion(), mustAppear: true}
			l.deadline = l.clock.Now().Add(Patience)
		}
	}
	return nil
}

func (l *Ledger[T]) withoutGhosts(cached []T, cacheVersion string) []T {
	if AtLeast(cacheVersion, l.listed.version) {
		l.listed = answer{}
	}
	maps.DeleteFunc(l.lookedUp, func(_ string, a answer) bool { return AtLeast(cacheVersion, a.version) })
	l.hiding = false
	if l.listed.version == "" && len(l.lookedUp) == 0 {
		return cached
	}
	shown := len(cached)
	cached = slices.DeleteFunc(cached, func(object T) bool {
		return l.listed.excludes(object) || l.lookedUp[object.GetName()].excludes(object)
	})
	l.hiding = len(cached) < shown
	return cached
}

// Behind reports whether the cache may still lack a write, so that the owner needs a wake-up.
func (l *Ledger[T]) Behind() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unsure || l.hiding || len(l.unsureOf)+len(l.pending) > 0
}

// strikeOff drops the expectations that the cache meets. It reports whether the cache
// has passed a creation without showing it: the object is gone, or its event was lost.
func (l *Ledger[T]) strikeOff(cached map[types.UID]T, cacheVersion string) (missed bool) {
	for uid, e := range l.pending {
		object, found := cached[uid]
		switch {
		case !found && e.mustAppear:
			missed = missed || (e.version != "" && AtLeast(cacheVersion, e.version))
		// The object may have left the owner and come back, and the cache be somewhere in between.
		case !found && cacheVersion != "" && !AtLeast(cacheVersion, e.version):
			continue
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
