package ownwrites

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/reconcile/timing"
)

func TestLastWriteStandsInUntilTheCacheHasIt(t *testing.T) {
	var latest Latest[*corev1.Pod]
	latest.Wrote(pod("a", "10"))
	if got := latest.Or(pod("a", "9")).ResourceVersion; got != "10" {
		t.Errorf("with a cache at 9, got version %s", got)
	}
	if got := latest.Or(pod("a", "11")).ResourceVersion; got != "11" {
		t.Errorf("with a cache at 11, got version %s", got)
	}
}

// refreshAfterConflict fails a write to the owner "a" at version 5, and refreshes that once the cache has had its time.
func refreshAfterConflict(t *testing.T, stored []corev1.Pod) (*corev1.Pod, error) {
	t.Helper()
	var latest Latest[*corev1.Pod]
	owner := pod("a", "5")
	conflict := cannedAPI{err: apierrors.NewConflict(corev1.Resource("pods"), "", io.EOF)}
	if err := latest.Set(t.Context(), conflict, &owner, "/status", nil); !apierrors.IsConflict(err) {
		t.Fatalf("the write returns %v", err)
	}
	list := func(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
		return &corev1.PodList{Items: stored}, nil
	}

	var alarm timing.Alarm
	now := time.Now()
	err := Refresh(t.Context(), &latest, &owner, list, now, &alarm)
	if !errors.Is(err, ErrCacheBehind) || alarm.After(now) != Patience {
		t.Fatalf("at first Refresh returns %v, and wakes after %v", err, alarm.After(now))
	}
	err = Refresh(t.Context(), &latest, &owner, list, now.Add(Patience), &alarm)
	return owner, err
}

func TestOwnerThatAWriteFoundOutdatedIsReadFromTheServer(t *testing.T) {
	for name, c := range map[string]struct {
		stored      []corev1.Pod
		wantVersion string
		wantErr     error
	}{
		"it was edited":      {stored: []corev1.Pod{*pod("a", "6")}, wantVersion: "6"},
		"it was deleted":     {wantVersion: "5", wantErr: ErrCacheBehind},
		"it has a successor": {stored: []corev1.Pod{*pod("b", "7")}, wantVersion: "5", wantErr: ErrCacheBehind},
	} {
		t.Run(name, func(t *testing.T) {
			owner, err := refreshAfterConflict(t, c.stored)
			if !errors.Is(err, c.wantErr) || owner.ResourceVersion != c.wantVersion {
				t.Errorf("got version %s and %v", owner.ResourceVersion, err)
			}
		})
	}
}
