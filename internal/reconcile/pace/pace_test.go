package pace

import (
	"testing"
	"time"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestRestIsBoundedAndEndsWithAnEdit(t *testing.T) {
	var s Syncs
	s.Rest(1, epoch, time.Hour)
	if wait := s.Wait(1, epoch); wait != longestRest {
		t.Errorf("the same generation waits %v", wait)
	}
	if wait := s.Wait(2, epoch); wait != 0 {
		t.Errorf("an edit waits %v", wait)
	}
}

func TestRestsQueueUp(t *testing.T) {
	var turns Turns
	if rest := turns.Take(epoch, time.Second); rest != time.Second {
		t.Errorf("the first rest lasts %v", rest)
	}
	if rest := turns.Take(epoch, time.Second); rest != 2*time.Second {
		t.Errorf("a rest behind it lasts %v", rest)
	}
	if rest := turns.Take(epoch.Add(time.Hour), time.Second); rest != time.Second {
		t.Errorf("a rest long after them lasts %v", rest)
	}
}
