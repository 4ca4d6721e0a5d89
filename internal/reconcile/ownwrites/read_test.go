package ownwrites

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
)

type pods = []*corev1.Pod

func pod(uid types.UID, version string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid, ResourceVersion: version}}
}

func newLedger() (*Ledger[*corev1.Pod], *clocktesting.FakeClock) {
	clock := clocktesting.NewFakeClock(time.Now())
	return NewLedger[*corev1.Pod](clock), clock
}

type cacheState struct {
	version string
	pods    pods
}

func cacheAt(version string, cached ...*corev1.Pod) cacheState {
	return cacheState{version: version, pods: cached}
}

// source is where a read is answered from.
type source string

const (
	fromCache  source = "comes from the cache"
	fromServer source = "comes from the API server"
	waits      source = "waits for the cache"
)

// wantRead reads with an API server that is at version 20.
func wantRead(t *testing.T, l *Ledger[*corev1.Pod], cache cacheState, stored pods, want source) {
	t.Helper()
	_, live, err := l.Read(t.Context(), Reader[*corev1.Pod]{
		CacheVersion: func() string { return cache.version },
		Cached:       func() (pods, error) { return slices.Clone(cache.pods), nil },
		Live:         func(context.Context) (pods, string, error) { return stored, "20", nil },
	})
	got := fromCache
	switch {
	case errors.Is(err, ErrCacheBehind):
		got = waits
	case err != nil:
		t.Fatal(err)
	case live:
		got = fromServer
	}
	if got != want {
		t.Errorf("the read %s, want one that %s", got, want)
	}
}

func TestLostEventIsSettledAgainstTheServer(t *testing.T) {
	l, clock := newLedger()
	l.changed("", pod("a", "10"), nil)
	stale := cacheAt("5", pod("a", "5"), pod("gone", "4"))
	stored := pods{pod("a", "10")}

	clock.Step(Patience)
	wantRead(t, l, stale, stored, fromServer)
	wantRead(t, l, stale, stored, waits)
	wantRead(t, l, cacheAt("5", stored...), stored, fromCache)
}

func TestObjectThatWasGoneAtTheListStaysGone(t *testing.T) {
	l, _ := newLedger()
	l.created("", nil, errors.New("EOF"))
	wantRead(t, l, cacheAt("5"), nil, fromServer)

	got, _, err := l.Read(t.Context(), Reader[*corev1.Pod]{
		CacheVersion: func() string { return "10" },
		Cached:       func() (pods, error) { return pods{pod("deleted", "10"), pod("new", "21")}, nil },
	})
	if err != nil || len(got) != 1 || got[0].UID != "new" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestUnknownOutcomeOfANamedWriteCostsALookup(t *testing.T) {
	named := func(uid types.UID, version string) *corev1.Pod {
		p := pod(uid, version)
		p.Name = "web-a"
		return p
	}
	for name, c := range map[string]struct {
		stored, cached, want pods
		wantErr              error
	}{
		"it did not land":               {},
		"it landed, and the cache lags": {stored: pods{named("a", "10")}, wantErr: ErrCacheBehind},
		"it landed, and the cache has it": {
			stored: pods{named("a", "8")},
			cached: pods{named("a", "8")},
			want:   pods{named("a", "8")},
		},
		"it landed, and is gone by now": {cached: pods{named("a", "8")}},
		"the cache has an earlier version": {
			stored:  pods{named("a", "10")},
			cached:  pods{named("a", "8")},
			wantErr: ErrCacheBehind,
		},
	} {
		t.Run(name, func(t *testing.T) {
			l, _ := newLedger()
			l.created("web-a", nil, apierrors.NewInternalError(errors.New("the webhook timed out")))
			got, _, err := l.Read(t.Context(), Reader[*corev1.Pod]{
				CacheVersion: func() string { return "9" },
				Cached:       func() (pods, error) { return slices.Clone(c.cached), nil },
				Live:         func(context.Context) (pods, string, error) { return nil, "", errors.New("listed") },
				Lookup:       func(context.Context, string) (pods, string, error) { return c.stored, "20", nil },
			})
			if !errors.Is(err, c.wantErr) || len(got) != len(c.want) {
				t.Errorf("got %d pods and error %v", len(got), err)
			}
		})
	}
}

func TestCreationIsWaitedForOnlyUntilTheCacheHasShownIt(t *testing.T) {
	l, _ := newLedger()
	l.created("", pod("a", "10"), nil)
	l.changed("", pod("a", "12"), nil)
	wantRead(t, l, cacheAt("10", pod("a", "10")), nil, waits)
	wantRead(t, l, cacheAt("13"), nil, fromCache)
}

func TestDoubtCostsOneList(t *testing.T) {
	l, _ := newLedger()
	l.changed("", pod("a", "10"), nil)
	stored := pods{pod("a", "10")}
	wantRead(t, l, cacheAt("10", stored...), stored, fromCache)

	l.Doubt()
	if !l.Behind() {
		t.Error("a ledger in doubt is not behind")
	}
	wantRead(t, l, cacheAt("10", stored...), stored, fromServer)
	if l.Behind() {
		t.Error("it is behind, though the list agrees with the cache")
	}
	wantRead(t, l, cacheAt("10", stored...), stored, fromCache)
}

func TestLedgerIsBehindWhileTheCacheShowsADeletedObject(t *testing.T) {
	l, _ := newLedger()
	l.Doubt()
	stale := cacheAt("5", pod("gone", "4"))
	for _, want := range []source{fromServer, fromCache} {
		wantRead(t, l, stale, nil, want)
		if !l.Behind() {
			t.Errorf("after a read that %s, it is not behind", want)
		}
	}
	wantRead(t, l, cacheAt("20"), nil, fromCache)
	if l.Behind() {
		t.Error("it is behind a cache that has caught up")
	}
}

func TestWhenUnknownOutcomesCostAListInsteadOfLookups(t *testing.T) {
	var tooMany []string
	for i := range mostLookups + 1 {
		tooMany = append(tooMany, "web-"+strconv.Itoa(i))
	}
	for name, c := range map[string]struct {
		names       []string
		wantLookups int
		wantList    bool
	}{
		"a few are looked up, once":            {names: tooMany[:mostLookups], wantLookups: mostLookups},
		"too many are listed":                  {names: tooMany, wantList: true},
		"a generated name cannot be looked up": {names: []string{"web-0", ""}, wantList: true},
	} {
		t.Run(name, func(t *testing.T) {
			l, _ := newLedger()
			for _, name := range c.names {
				l.created(name, nil, errors.New("EOF"))
			}
			lookups := 0
			_, listed, err := l.Read(t.Context(), Reader[*corev1.Pod]{
				CacheVersion: func() string { return "9" },
				Cached:       func() (pods, error) { return nil, nil },
				Live:         func(context.Context) (pods, string, error) { return nil, "20", nil },
				Lookup: func(context.Context, string) (pods, string, error) {
					lookups++
					return nil, "20", nil
				},
			})
			if err != nil || listed != c.wantList || lookups != c.wantLookups || l.Behind() {
				t.Errorf("%d lookups; listed: %v, behind: %v, error: %v", lookups, listed, l.Behind(), err)
			}
		})
	}
}
