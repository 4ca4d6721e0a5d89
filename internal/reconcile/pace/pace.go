// Package pace keeps a controller's costs in proportion to its work, however large or many its objects are.
package pace

import (
	"errors"
	"math/bits"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

const longestRest = 5 * time.Second

// Syncs spaces the syncs of one owner. Each reads all of the owner's objects, so one for
// every few events would cost their number squared. The zero value is ready to use.
type Syncs struct {
	generation int64
	next       time.Time
}

// Rest records a sync that began at a time, and how long its size calls for before the next.
func (s *Syncs) Rest(generation int64, began time.Time, rest time.Duration) {
	s.generation = generation
	s.next = began.Add(min(rest, longestRest))
}

// Wait returns how long the next sync should be put off. An edit is never put off.
func (s *Syncs) Wait(generation int64, now time.Time) time.Duration {
	if generation != s.generation {
		return 0
	}
	return max(s.next.Sub(now), 0)
}

// Turns makes owners that read the same objects rest one after another, so that many cost
// no more than one. The zero value is ready to use.
type Turns struct {
	mu   sync.Mutex
	ends time.Time
}

// Take returns how long a rest lasts behind those already taken. If three owners each ask for 2s at the same
// moment, they rest for 2s, 4s and, since no rest is longer than longestRest, 5s.
func (t *Turns) Take(now time.Time, rest time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	rest = min(max(t.ends.Sub(now), 0)+rest, longestRest)
	t.ends = now.Add(rest)
	return rest
}

// RestAfter spaces a workload's syncs by what they cost, which is mostly to sort the pods.
// For 1,000 pods it gives 1,000 × 10 bits × 10µs = 100ms. A sync that only finds its cache behind costs a fifth.
func RestAfter(pods int, syncErr error) time.Duration {
	rest := time.Duration(pods*bits.Len(uint(pods))) * 10 * time.Microsecond
	if errors.Is(syncErr, ownwrites.ErrCacheBehind) {
		return rest / 5
	}
	return rest
}

// SpareTime is how long a workload's sync may go on writing without putting off its next.
func SpareTime(pods int) time.Duration { return min(RestAfter(pods, nil), longestRest) }
