// Package timing works out when a decision must be made again. It reads no clock.
package timing

import "time"

// Alarm is the earliest of several times. The zero value is never.
type Alarm struct {
	earliest time.Time
}

// At asks for a wake-up at t, unless t is zero.
func (a *Alarm) At(t time.Time) {
	if !t.IsZero() && (a.earliest.IsZero() || t.Before(a.earliest)) {
		a.earliest = t
	}
}

// WaitUntil asks for a wake-up at t if that is still to come, and reports whether it is.
func (a *Alarm) WaitUntil(t, now time.Time) (waiting bool) {
	if !now.Before(t) {
		return false
	}
	a.At(t)
	return true
}

// Earliest returns the earliest time asked for; zero if none was.
func (a *Alarm) Earliest() time.Time { return a.earliest }

// After returns how long is left: zero for never, else positive.
func (a *Alarm) After(now time.Time) time.Duration {
	if a.earliest.IsZero() {
		return 0
	}
	return max(a.earliest.Sub(now), time.Nanosecond)
}
