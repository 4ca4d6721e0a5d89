// Package wake collects the times at which a decision must be made again.
package wake

import "time"

// Time is the earliest of several. The zero value is never.
type Time struct {
	earliest time.Time
}

// At asks for a wake-up at t, unless t is zero.
func (w *Time) At(t time.Time) {
	if !t.IsZero() && (w.earliest.IsZero() || t.Before(w.earliest)) {
		w.earliest = t
	}
}

// Earliest returns the earliest time asked for; zero if none was.
func (w *Time) Earliest() time.Time { return w.earliest }

// After returns how long is left: zero for never, else positive.
func (w *Time) After(now time.Time) time.Duration {
	if w.earliest.IsZero() {
		return 0
	}
	return max(w.earliest.Sub(now), time.Nanosecond)
}
