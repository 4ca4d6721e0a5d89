package cloneset

import "time"

const longestBackoff = 30 * time.Second

// backoff spaces the attempts at a write that is stored and still fails its purpose. The
// queue's backoff cannot, since each attempt's own event brings the next sync. The zero value is due.
type backoff struct {
	generation int64
	delay      time.Duration
	until      time.Time
}

func (p *pass) postpone(b *backoff) {
	b.delay = min(max(2*b.delay, time.Second), longestBackoff)
	b.generation, b.until = p.set.Generation, p.clock.Now().Add(b.delay)
	p.wake.At(b.until)
}

// due reports whether to try again. An edit of the set is tried at once.
func (b *backoff) due(generation int64, now time.Time) bool {
	return generation != b.generation || !now.Before(b.until)
}
