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

	"github.com/berth-project/berth/internal/kube/apilist"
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

func TestSetKeepsItsResult(t *testing.T) {
	var latest Latest[*corev1.Pod]
	owner := pod("a", "5")
	if err := latest.Set(t.Context(), cannedAPI{}, &owner, "/status", nil); err != nil {
		t.Fatal(err)
	}
	if remembered := latest.Or(pod("a", "5")); owner.ResourceVersion != "10" || remembered != owner {
		t.Errorf("the owner is at version %s, and %s is remembered", owner.ResourceVersion, remembered.ResourceVersion)
	}
}

func TestRefreshWaitsOnlyOnAVersionThatAWriteFoundOutdated(t *testing.T) {
	notFound := apierrors.NewNotFound(corev1.Resource("pods"), "web")
	for name, c := range map[string]struct {
		answer        error
		cachedVersion string
		want          error
	}{
		"the owner is gone":          {answer: notFound, cachedVersion: "5", want: ErrCacheBehind},
		"the cache has moved on":     {answer: notFound, cachedVersion: "6"},
		"the write failed otherwise": {answer: io.EOF, cachedVersion: "5"},
	} {
		t.Run(name, func(t *testing.T) {
			var latest Latest[*corev1.Pod]
			owner := pod("a", "5")
			if err := latest.Set(t.Context(), cannedAPI{err: c.answer}, &owner, "/status", nil); err == nil {
				t.Fatal("the write succeeded")
			}
			owner = pod("a", c.cachedVersion)
			err := Refresh(t.Context(), &latest, &owner, listOf(nil), time.Now(), &timing.Alarm{})
			if !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}

func listOf(stored []corev1.Pod) apilist.Func[*corev1.PodList] {
	return func(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
		return &corev1.PodList{Items: stored}, nil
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
	list := listOf(stored)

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
