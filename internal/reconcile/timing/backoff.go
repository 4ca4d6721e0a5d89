package timing

import "time"

// Backoff is a delay that doubles up to a cap. With First of 1s and Longest of 5s it runs 1s, 2s, 4s, 5s, 5s.
type Backoff struct {
	First, Longest time.Duration
}

// Next returns the delay that follows the previous one, which is zero at the start.
func (b Backoff) Next(previous time.Duration) time.Duration {
	return min(max(2*previous, b.First), b.Longest)
}

// Doubled returns the first delay, doubled so many times.
func (b Backoff) Doubled(times int) time.Duration {
	delay := b.Next(0)
	for ; times > 0 && delay < b.Longest; times-- {
		delay = b.Next(delay)
	}
	return delay
}
