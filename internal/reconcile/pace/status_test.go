package pace

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-project/berth/internal/reconcile/timing"
)

// gap is the time between two turns once the burst is spent.
const gap = time.Second / countsPerSecond

// owner writes statuses. Its times are counted from epoch.
type owner struct {
	*testing.T
	statuses Statuses
	ticket   Ticket
}

// write returns whether the status was sent, and else how long the owner was told to wait.
func (o *owner) write(at time.Duration, milestone bool) (sent bool, wait time.Duration) {
	o.Helper()
	send := func() error {
		sent = true
		return nil
	}
	var alarm timing.Alarm
	now := epoch.Add(at)
	written, err := o.statuses.Write(StatusWrite{Ticket: &o.ticket, Milestone: milestone, Send: send}, now, &alarm)
	if err != nil || written != sent {
		o.Fatalf("Write returns %v and %v, but sent is %v", written, err, sent)
	}
	return sent, alarm.After(now)
}

func (o *owner) wantSent(at time.Duration) {
	o.Helper()
	if sent, wait := o.write(at, false); !sent || wait != 0 {
		o.Fatalf("at %v: sent is %v, with a wait of %v", at, sent, wait)
	}
}

func (o *owner) wantWait(at, want time.Duration) {
	o.Helper()
	if sent, wait := o.write(at, false); sent || wait != want {
		o.Fatalf("at %v: sent is %v, with a wait of %v; want a wait of %v", at, sent, wait, want)
	}
}

func spendBurst(t *testing.T, statuses Statuses, at time.Duration) {
	t.Helper()
	for range countBurst {
		other := owner{T: t, statuses: statuses}
		other.wantSent(at)
	}
}

func TestOneOwnerWritesCountsOnceASecond(t *testing.T) {
	o := owner{T: t, statuses: NewStatuses()}
	o.wantSent(0)
	o.wantWait(300*time.Millisecond, 700*time.Millisecond)
	o.wantSent(time.Second)
}

func TestOwnersBeyondTheBurstWriteInTheOrderOfAsking(t *testing.T) {
	statuses := NewStatuses()
	spendBurst(t, statuses, 0)
	first := owner{T: t, statuses: statuses}
	second := owner{T: t, statuses: statuses}

	first.wantWait(0, gap)
	first.wantWait(0, gap) // asking again keeps the place
	second.wantWait(0, 2*gap)
	first.wantSent(gap)
	second.wantSent(2 * gap)

	// A turn is good for one write.
	spendBurst(t, statuses, time.Hour)
	first.wantWait(time.Hour, gap)
}

func TestMilestoneIsNeverHeldBack(t *testing.T) {
	o := owner{T: t, statuses: NewStatuses()}
	spendBurst(t, o.statuses, 0)
	for range 2 {
		if sent, wait := o.write(0, true); !sent || wait != 0 {
			t.Fatalf("sent is %v, with a wait of %v", sent, wait)
		}
	}
	o.wantWait(0, countInterval)
}

func TestFailedWriteMayBeRepeatedAtOnce(t *testing.T) {
	o := owner{T: t, statuses: NewStatuses()}
	failure := errors.New("EOF")
	write := StatusWrite{Ticket: &o.ticket, Send: func() error { return failure }}
	written, err := o.statuses.Write(write, epoch, &timing.Alarm{})
	if written || !errors.Is(err, failure) {
		t.Errorf("Write returns %v and %v", written, err)
	}
	o.wantSent(0)
}
