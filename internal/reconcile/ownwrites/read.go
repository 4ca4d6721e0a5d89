package ownwrites

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Beyond these, one list is cheaper than a lookup for each write, or than remembering their answers.
const (
	mostLookups   = 20
	mostSnapshots = 200
)

// Reader reads one owner's objects.
type Reader[T metav1.Object] struct {
	// CacheVersion is the store's LastStoreSyncResourceVersion. It may return "".
	CacheVersion func() string
	Cached       func() ([]T, error)
	// Live also returns the version of the list.
	Live func(context.Context) ([]T, string, error)
	// Selector is that of the list, which says nothing of an object that has left it.
	Selector string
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
	cached, cacheVersion, err := l.readCache(reader)
	if err != nil {
		return nil, false, err
	}
	missedCreation := false
	if len(l.pending) > 0 {
		missedCreation = l.dropMetExpectations(cached, cacheVersion)
	}
	// What a list lacked may not be deleted after all: a Deployment's pods count only once it knows their ReplicaSet.
	l.mustList = l.mustList || (l.cacheShowsDeleted && !l.clock.Now().Before(l.deadline))
	if !l.mustList && len(l.pending) == 0 {
		return cached, false, nil
	}
	cacheMayCatchUp := !l.mustList && !missedCreation
	if cacheMayCatchUp && l.clock.Now().Before(l.deadline) {
		return nil, false, ErrCacheBehind
	}
	objects, err = l.readLive(ctx, reader, cached)
	return objects, err == nil, err
}

// readCache returns the cached objects, but for those that are known to be deleted.
func (l *Ledger[T]) readCache(reader Reader[T]) (objects []T, cacheVersion string, err error) {
	cacheVersion = reader.CacheVersion() // first, so that the objects are at least this new
	cached, err := reader.Cached()
	if err != nil {
		return nil, "", err
	}
	l.forgetSnapshotsUpTo(cacheVersion)
	objects = l.withoutDeleted(cached)
	l.cacheShowsDeleted = len(objects) < len(cached)
	return objects, cacheVersion, nil
}

// readLive lists the objects, which settles every write so far.
func (l *Ledger[T]) readLive(ctx context.Context, reader Reader[T], cached []T) ([]T, error) {
	selector, err := labels.Parse(reader.Selector)
	if err != nil {
		return nil, err
	}
	objects, version, err := reader.Live(ctx)
	if err != nil {
		return nil, err
	}
	l.mustList = false
	l.listed = newSnapshot(objects, version)
	l.listed.selector = selector
	clear(l.lookedUp)
	l.cacheShowsDeleted = slices.ContainsFunc(cached, func(object T) bool { return l.listed.provesDeleted(object) })
	l.expectDifferences(objects, cached)
	return objects, nil
}

// settleUnknownOutcomes expects of the cache what the API server has of each such object, or else calls for a list.
func (l *Ledger[T]) settleUnknownOutcomes(ctx context.Context, reader Reader[T]) error {
	if len(l.unknownOutcomes) == 0 {
		return nil
	}
	// An object whose name the API server was to generate cannot be looked up.
	canLookUp := reader.Lookup != nil && !l.unknownOutcomes.Has("")
	listIsCheaper := len(l.unknownOutcomes) > mostLookups || len(l.lookedUp) > mostSnapshots
	if l.mustList || !canLookUp || listIsCheaper {
		l.mustList = true
		clear(l.unknownOutcomes)
		return nil
	}
	for _, name := range sets.List(l.unknownOutcomes) {
		objects, version, err := reader.Lookup(ctx, name)
		if err != nil {
			return err
		}
		l.unknownOutcomes.Delete(name)
		l.lookedUp[name] = newSnapshot(objects, version)
		for _, object := range objects {
			l.pending[object.GetUID()] = expectation{version: object.GetResourceVersion(), mustAppear: true}
		}
		l.extendDeadline()
	}
	return nil
}
