package ownwrites

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/apiobject"
)

// expectation is what the cache must show of one object.
type expectation struct {
	version    string // at least this version, while the object exists
	mustAppear bool   // the cache has yet to show it, so its absence proves nothing
	deleted    bool   // terminating or absent
}

func (e expectation) isMetBy(cached metav1.Object) bool {
	if e.deleted && cached.GetDeletionTimestamp() == nil {
		return false
	}
	return apiobject.VersionAtLeast(cached.GetResourceVersion(), e.version)
}

// isPassedBy reports whether a cache at this version should have had the write's event.
func (e expectation) isPassedBy(cacheVersion string) bool {
	return e.version != "" && apiobject.VersionAtLeast(cacheVersion, e.version)
}

// isAheadOf reports whether a cache at this version is known to lack the write.
func (e expectation) isAheadOf(cacheVersion string) bool {
	return cacheVersion != "" && !apiobject.VersionAtLeast(cacheVersion, e.version)
}

// dropMetExpectations also reports whether the cache has passed a creation without showing it:
// the object is gone, or its event was lost.
func (l *Ledger[T]) dropMetExpectations(cached []T, cacheVersion string) (missedCreation bool) {
	written := make(map[types.UID]T, len(l.pending))
	for _, object := range cached {
		if _, pending := l.pending[object.GetUID()]; pending {
			written[object.GetUID()] = object
		}
	}
	for uid, e := range l.pending {
		object, found := written[uid]
		switch {
		case !found && e.mustAppear:
			missedCreation = missedCreation || e.isPassedBy(cacheVersion)
		case !found && e.isAheadOf(cacheVersion):
			// The object may have left the owner and come back, and the cache be somewhere in between.
			continue
		case !found, e.isMetBy(object):
			delete(l.pending, uid)
		default:
			// The cache shows an earlier version, so if the object vanishes from it, it was deleted.
			e.mustAppear = false
			l.pending[uid] = e
		}
	}
	return missedCreation
}

// expectDifferences starts afresh: the cache is trusted again once it has caught up with live.
func (l *Ledger[T]) expectDifferences(live, cached []T) {
	cachedByUID := make(map[types.UID]T, len(cached))
	for _, object := range cached {
		cachedByUID[object.GetUID()] = object
	}
	l.pending = map[types.UID]expectation{}
	l.extendDeadline()
	for _, object := range live {
		old, found := cachedByUID[object.GetUID()]
		if !found || !apiobject.VersionAtLeast(old.GetResourceVersion(), object.GetResourceVersion()) {
			l.pending[object.GetUID()] = expectation{version: object.GetResourceVersion(), mustAppear: !found}
		}
	}
}
