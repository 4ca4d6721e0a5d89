package executor

import (
	"testing"

	"k8s.io/utils/clock"
)

type simulator struct {
	clock.PassiveClock
	Executor
}

func TestOnlyASimulatorsClockReplacesGoroutines(t *testing.T) {
	simulated := &simulator{}
	for name, c := range map[string]struct {
		clock clock.PassiveClock
		want  Executor
	}{
		"no clock":            {clock: nil, want: Goroutines{}},
		"the real clock":      {clock: clock.RealClock{}, want: Goroutines{}},
		"a simulator's clock": {clock: simulated, want: simulated},
	} {
		if got := For(c.clock); got != c.want {
			t.Errorf("%s: got a %T", name, got)
		}
	}
}
