// Package pace keeps a controller's costs in proportion to its work, however large or many its objects are.
package pace

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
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
	s.generation, s.next = generation, began.Add(min(rest, longestRest))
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

// Take returns how long a rest lasts behind those already taken.
func (t *Turns) Take(now time.Time, rest time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	rest = min(max(t.ends.Sub(now), 0)+rest, longestRest)
	t.ends = now.Add(rest)
	return rest
}

const (
	countInterval   = time.Second
	countsPerSecond = 5
	countBurst      = 50
)

// Counts rations one controller's status writes that change only counts or messages.
type Counts struct{ limiter *rate.Limiter }

// NewCounts returns a full ration.
func NewCounts() Counts { return Counts{rate.NewLimiter(countsPerSecond, countBurst)} }

// Ticket is one owner's place in the line for that ration. The zero value is ready to use.
type Ticket struct {
	// WrittenAt is when the owner's status was last written, for whatever reason.
	WrittenAt time.Time
	turn      time.Time
}

// Postpone returns when to ask again, or zero if the status may be written now. Owners are served in the order of asking.
func (c Counts) Postpone(ticket *Ticket, now time.Time) time.Time {
	if next := ticket.WrittenAt.Add(countInterval); now.Before(next) {
		return next
	}
	if ticket.turn.IsZero() {
		ticket.turn = now.Add(c.limiter.ReserveN(now, 1).DelayFrom(now))
	}
	if !now.Before(ticket.turn) {
		ticket.turn = time.Time{}
	}
	return ticket.turn
}
