package timing

import (
	"math"
	"testing"
	"time"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestAlarmKeepsTheEarliestTime(t *testing.T) {
	for name, c := range map[string]struct {
		times []time.Time
		want  time.Duration
	}{
		"none is never": {want: 0},
		"the earliest wins": {
			times: []time.Time{now.Add(time.Hour), now.Add(time.Second), now.Add(time.Minute)},
			want:  time.Second,
		},
		"the zero time asks for nothing": {
			times: []time.Time{now.Add(time.Second), {}},
			want:  time.Second,
		},
		"a time that has passed is at once, not never": {
			times: []time.Time{now.Add(-time.Second)},
			want:  time.Nanosecond,
		},
	} {
		var alarm Alarm
		for _, at := range c.times {
			alarm.At(at)
		}
		if got := alarm.After(now); got != c.want {
			t.Errorf("%s: it rings after %v, want %v", name, got, c.want)
		}
	}
}

func TestWaitUntilSetsTheAlarmOnlyForATimeToCome(t *testing.T) {
	for name, c := range map[string]struct {
		until       time.Time
		wantWaiting bool
		wantAlarm   time.Time
	}{
		"to come":       {until: now.Add(time.Second), wantWaiting: true, wantAlarm: now.Add(time.Second)},
		"this moment":   {until: now},
		"past":          {until: now.Add(-time.Second)},
		"the zero time": {},
	} {
		var alarm Alarm
		waiting := alarm.WaitUntil(c.until, now)
		if waiting != c.wantWaiting || !alarm.Earliest().Equal(c.wantAlarm) {
			t.Errorf("%s: waiting is %v, and the alarm is at %v", name, waiting, alarm.Earliest())
		}
	}
}

func TestBackoffDoublesUpToItsCap(t *testing.T) {
	backoff := Backoff{First: time.Second, Longest: 5 * time.Second}
	var delay time.Duration
	for times, seconds := range []time.Duration{1, 2, 4, 5, 5} {
		want := seconds * time.Second
		delay = backoff.Next(delay)
		if doubled := backoff.Doubled(times); delay != want || doubled != want {
			t.Errorf("after %d doublings Next gives %v and Doubled %v, want %v", times, delay, doubled, want)
		}
	}
	if got := backoff.Doubled(math.MaxInt); got != backoff.Longest {
		t.Errorf("endless doubling gives %v", got)
	}
}
