package ownwrites

import (
	"context"
	"errors"
	"slices"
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

// source says where a read was answered from.
func source(t *testing.T, l *Ledger[*corev1.Pod], cacheVersion string, cached, live pods) string {
	t.Helper()
	_, fromServer, err := l.Read(t.Context(), Reader[*corev1.Pod]{
		CacheVersion: func() string { return cacheVersion },
		Cached:       func() (pods, error) { return slices.Clone(cached), nil },
		Live:         func(context.Context) (pods, string, error) { return live, "20", nil },
	})
	switch {
	case errors.Is(err, ErrCacheBehind):
		return "wait"
	case err != nil:
		t.Fatal(err)
	case fromServer:
		return "server"
	}
	return "cache"
}

func TestReadWaitsForEachKindOfWrite(t *testing.T) {
	terminating := pod("a", "6")
	terminating.DeletionTimestamp = &metav1.Time{}
	type ledger = *Ledger[*corev1.Pod]
	created, changed := func(l ledger) { l.created("", pod("a", "10"), nil) }, func(l ledger) { l.changed("", pod("a", "10"), nil) }
	deleted := func(l ledger) { l.deleted(pod("a", "5"), nil) }
	for name, c := range map[string]struct {
		write        func(ledger)
		cacheVersion string
		cached       pods
		want         string
	}{
		"creation not seen":            {created, "9", nil, "wait"},
		"creation seen":                {created, "10", pods{pod("a", "10")}, "cache"},
		"creation passed over":         {created, "11", nil, "server"},
		"store without a version":      {created, "", nil, "wait"},
		"change not seen":              {changed, "11", pods{pod("a", "9")}, "wait"},
		"change overtaken":             {changed, "12", pods{pod("a", "12")}, "cache"},
		"changed object gone":          {changed, "12", nil, "cache"},
		"absent before the change":     {changed, "9", nil, "wait"},
		"deletion not seen":            {deleted, "9", pods{pod("a", "8")}, "wait"},
		"deletion seen as terminating": {deleted, "6", pods{terminating}, "cache"},
		"refused write":                {func(l ledger) { l.created("", nil, apierrors.NewBadRequest("no")) }, "1", nil, "cache"},
		"timed-out write":              {func(l ledger) { l.created("", nil, apierrors.NewTimeoutError("late", 1)) }, "1", nil, "server"},
		"broken connection":            {func(l ledger) { l.changed("", nil, errors.New("EOF")) }, "1", nil, "server"},
	} {
		l := NewLedger[*corev1.Pod](clocktesting.NewFakeClock(time.Now()))
		c.write(l)
		if got := source(t, l, c.cacheVersion, c.cached, nil); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestLostEventIsSettledAgainstTheServer(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	l := NewLedger[*corev1.Pod](clock)
	l.changed("", pod("a", "10"), nil)
	stale, live := pods{pod("a", "5"), pod("gone", "4")}, pods{pod("a", "10")}

	clock.Step(Patience)
	for i, step := range []struct {
		cached pods
		want   string
	}{{stale, "server"}, {stale, "wait"}, {live, "cache"}} {
		if got := source(t, l, "5", step.cached, live); got != step.want {
			t.Errorf("read %d: got %s, want %s", i, got, step.want)
		}
	}
}

func TestObjectThatWasGoneAtTheListStaysGone(t *testing.T) {
	l := NewLedger[*corev1.Pod](clocktesting.NewFakeClock(time.Now()))
	l.created("", nil, errors.New("EOF"))
	if got := source(t, l, "5", nil, nil); got != "server" {
		t.Fatalf("got %s", got)
	}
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
			stored: pods{named("a", "8")}, cached: pods{named("a", "8")}, want: pods{named("a", "8")},
		},
		"it landed, and is gone by now": {cached: pods{named("a", "8")}},
		"the cache has an earlier version": {
			stored: pods{named("a", "10")}, cached: pods{named("a", "8")}, wantErr: ErrCacheBehind,
		},
	} {
		l := NewLedger[*corev1.Pod](clocktesting.NewFakeClock(time.Now()))
		l.created("web-a", nil, apierrors.NewInternalError(errors.New("the webhook timed out")))
		got, _, err := l.Read(t.Context(), Reader[*corev1.Pod]{
			CacheVersion: func() string { return "9" },
			Cached:       func() (pods, error) { return slices.Clone(c.cached), nil },
			Live:         func(context.Context) (pods, string, error) { return nil, "", errors.New("listed") },
			Lookup:       func(context.Context, string) (pods, string, error) { return c.stored, "20", nil },
		})
		if !errors.Is(err, c.wantErr) || len(got) != len(c.want) {
			t.Errorf("%s: got %d pods and error %v", name, len(got), err)
		}
	}
}
