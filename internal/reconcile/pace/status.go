package pace

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-project/berth/internal/reconcile/timing"
)

const (
	countInterval   = time.Second
	countsPerSecond = 5
	countBurst      = 50
)

// Statuses rations one controller's status writes that change only counts or messages.
type Statuses struct{ limiter *rate.Limiter }

// NewStatuses returns a full ration.
func NewStatuses() Statuses { return Statuses{rate.NewLimiter(countsPerSecond, countBurst)} }

// Ticket is one owner's place in the line for that ration. The zero value is ready to use.
type Ticket struct {
	writtenAt time.Time
	turn      time.Time
}

// StatusWrite is a status that differs from the stored one.
type StatusWrite struct {
	Ticket *Ticket
	// Milestone says that someone may be waiting for this change, so that it is not rationed.
	Milestone bool
	Send      func() error
}

// Write sends the status now, or sets the alarm for its turn.
func (s Statuses) Write(write StatusWrite, now time.Time, alarm *timing.Alarm) (written bool, err error) {
	if !write.Milestone && alarm.WaitUntil(s.takeTurn(write.Ticket, now), now) {
		return false, nil
	}
	if err := write.Send(); err != nil {
		return false, fmt.Errorf("writing the status: %w", err)
	}
	write.Ticket.writtenAt = now
	return true, nil
}

// takeTurn returns when to ask again, or zero if the status may be written now. Owners go in the order of asking.
func (s Statuses) takeTurn(ticket *Ticket, now time.Time) time.Time {
	if next := ticket.writtenAt.Add(countInterval); now.Before(next) {
		return next
	}
	if ticket.turn.IsZero() {
		ticket.turn = now.Add(s.limiter.ReserveN(now, 1).DelayFrom(now))
	}
	if !now.Before(ticket.turn) {
		ticket.turn = time.Time{}
	}
	return ticket.turn
}
