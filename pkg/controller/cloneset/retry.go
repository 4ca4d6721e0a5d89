package cloneset

import (
	"time"

	"github.com/berth-project/berth/internal/reconcile/timing"
)

var retryBackoff = timing.Backoff{First: time.Second, Longest: 30 * time.Second}

// retry spaces the attempts at a write that is stored and still fails its purpose. The queue's
// backoff cannot, since each attempt's own event brings the next sync. The zero value is due.
type retry struct {
	generation int64
	delay      time.Duration
	at         time.Time
}

// postpone records a failed attempt.
func (s *setSync) postpone(r *retry) {
	r.generation = s.set.Generation
	r.delay = retryBackoff.Next(r.delay)
	r.at = s.clock.Now().Add(r.delay)
	s.wake.At(r.at)
}

// awaitRetry sets the wake-up if the next attempt is still to come. An edit of the set is tried at once.
func (s *setSync) awaitRetry(r *retry) (waiting bool) {
	if r.generation != s.set.Generation {
		return false
	}
	return s.wake.WaitUntil(r.at, s.clock.Now())
}
