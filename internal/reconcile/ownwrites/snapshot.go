package ownwrites

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/kube/apiobject"
)

// snapshot is all that the API server had at a version. Until the cache gets there, it may yet show objects that
// were gone by then. Say a pod is created at version 10 and deleted at 15, and a list is made at 20: a cache at 12
// shows the pod, and the snapshot proves it deleted. The zero value proves nothing.
type snapshot struct {
	uids    sets.Set[types.UID]
	version string
	// selector, if set, narrowed the list.
	selector labels.Selector
}

func newSnapshot[T metav1.Object](objects []T, version string) snapshot {
	uids := sets.New[types.UID]()
	for _, object := range objects {
		uids.Insert(object.GetUID())
	}
	return snapshot{uids: uids, version: version}
}

func (s snapshot) provesDeleted(object metav1.Object) bool {
	if s.version == "" || s.uids.Has(object.GetUID()) {
		return false
	}
	if s.selector != nil && !s.selector.Matches(labels.Set(object.GetLabels())) {
		return false
	}
	return apiobject.VersionAtLeast(s.version, object.GetResourceVersion())
}

// forgetSnapshotsUpTo drops the snapshots that the cache has caught up with.
func (l *Ledger[T]) forgetSnapshotsUpTo(cacheVersion string) {
	if apiobject.VersionAtLeast(cacheVersion, l.listed.version) {
		l.listed = snapshot{}
	}
	maps.DeleteFunc(l.lookedUp, func(_ string, lookup snapshot) bool {
		return apiobject.VersionAtLeast(cacheVersion, lookup.version)
	})
}

// withoutDeleted removes from cached, in place, the objects that a snapshot proves deleted.
func (l *Ledger[T]) withoutDeleted(cached []T) []T {
	if l.listed.version == "" && len(l.lookedUp) == 0 {
		return cached
	}
	return slices.DeleteFunc(cached, func(object T) bool {
		return l.listed.provesDeleted(object) || l.lookedUp[object.GetName()].provesDeleted(object)
	})
}
