package pace

import (
	"testing"
	"time"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestRestIsBoundedAndEndsWithAnEdit(t *testing.T) {
	var s Syncs
	s.Rest(1, epoch, time.Hour)
	if same, edited := s.Wait(1, epoch), s.Wait(2, epoch); same != longestRest || edited != 0 {
		t.Errorf("waits are %v and %v", same, edited)
	}
}

func TestCountsAreRationedButNeverTooStale(t *testing.T) {
	counts, granted := NewCounts(), 0
	if counts.Postpone(epoch, epoch.Add(countInterval/2)) != epoch.Add(countInterval) {
		t.Error("two writes come within the interval")
	}
	for range 1000 {
		if counts.Postpone(epoch.Add(-countInterval), epoch).IsZero() {
			granted++
		}
	}
	if granted != countBurst || !counts.Postpone(epoch.Add(-stalestCount), epoch).IsZero() {
		t.Errorf("%d were granted, or a stale one was not", granted)
	}
}

func TestRestsQueueUp(t *testing.T) {
	var turns Turns
	got := [3]time.Duration{turns.Take(epoch, time.Second), turns.Take(epoch, time.Second), turns.Take(epoch.Add(time.Hour), time.Second)}
	if got != [3]time.Duration{time.Second, 2 * time.Second, time.Second} {
		t.Errorf("got %v", got)
	}
}
