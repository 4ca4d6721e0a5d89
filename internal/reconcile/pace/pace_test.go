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

func TestCountsAreRationedInTurn(t *testing.T) {
	counts := NewStatuses()
	if counts.takeTurn(&Ticket{writtenAt: epoch}, epoch.Add(countInterval/2)) != epoch.Add(countInterval) {
		t.Error("two writes come within the interval")
	}
	for i := range countBurst {
		if !counts.takeTurn(&Ticket{}, epoch).IsZero() {
			t.Fatalf("write %d of the burst must wait", i)
		}
	}
	var first, second Ticket
	const gap = time.Second / countsPerSecond
	got := [3]time.Time{counts.takeTurn(&first, epoch), counts.takeTurn(&first, epoch), counts.takeTurn(&second, epoch)}
	if got != [3]time.Time{epoch.Add(gap), epoch.Add(gap), epoch.Add(2 * gap)} {
		t.Errorf("the turns are at %v", got)
	}
	if !counts.takeTurn(&first, got[0]).IsZero() || !counts.takeTurn(&first, got[0]).Equal(epoch.Add(3*gap)) {
		t.Error("a turn is not good for exactly one write")
	}
}

func TestRestsQueueUp(t *testing.T) {
	var turns Turns
	got := [3]time.Duration{turns.Take(epoch, time.Second), turns.Take(epoch, time.Second), turns.Take(epoch.Add(time.Hour), time.Second)}
	if got != [3]time.Duration{time.Second, 2 * time.Second, time.Second} {
		t.Errorf("got %v", got)
	}
}
