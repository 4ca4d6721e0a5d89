package ownwrites

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/wake"
)

// Outdated remembers that a write has shown an owner to be edited or deleted. Acting on it
// further would, for one, make again all that the garbage collector removes. The zero value is ready to use.
type Outdated struct {
	version string
	since   time.Time
}

// Note takes the outcome of a write to the owner.
func (o *Outdated) Note(owner metav1.Object, err error, now time.Time) {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		*o = Outdated{owner.GetResourceVersion(), now}
	}
}

// Refresh returns ErrCacheBehind while *owner is outdated. Once the cache has had its time,
// it puts the API server's version there. It lists, because Berth's roles do not allow get.
func Refresh[T metav1.Object, L runtime.Object](
	ctx context.Context, o *Outdated, owner *T, list func(context.Context, metav1.ListOptions) (L, error), now time.Time, alarm *wake.Time,
) error {
	if o.version == "" || o.version != (*owner).GetResourceVersion() {
		return nil
	}
	if now.Sub(o.since) >= Patience {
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
				*owner, *o = live, Outdated{}
				return nil
			}
		}
		o.since = now
	}
	alarm.At(o.since.Add(Patience))
	return ErrCacheBehind
}
