package podwriter

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// oneByOne makes the order of the writes certain.
type oneByOne struct{ executor.Executor }

func (oneByOne) Parallel(_ context.Context, _, count int, do func(i int)) {
	for i := range count {
		do(i)
	}
}

type ownAction struct{}

func (ownAction) Subject() *corev1.Pod { return &corev1.Pod{} }

// slowKind takes a millisecond for each action.
type slowKind struct {
	Kind
	clock *clocktesting.FakeClock
	done  int
}

func (k *slowKind) Do(context.Context, rollout.Action) error {
	k.clock.Step(time.Millisecond)
	k.done++
	return nil
}

func TestHowManyActionsOneSyncDoes(t *testing.T) {
	actions := make([]rollout.Action, 2000)
	for i := range actions {
		actions[i] = ownAction{}
	}
	for spareTime, want := range map[time.Duration]int{0: MostActions, time.Second: 1000, time.Minute: 2000} {
		kind := &slowKind{clock: clocktesting.NewFakeClock(time.Now())}
		writer := &Writer{Kind: kind, Clock: kind.clock, SpareTime: spareTime}

		writer.DoAll(t.Context(), oneByOne{}, actions, &Outcome{})

		if kind.done != want {
			t.Errorf("with %v to spare it does %d, want %d", spareTime, kind.done, want)
		}
	}
}

func TestUpdatesThatHaveBegunGoFirst(t *testing.T) {
	planned := []rollout.Action{rollout.StartUpdate{}, rollout.AdvanceUpdate{}}

	ordered := begunFirst(planned)

	if _, advances := ordered[0].(rollout.AdvanceUpdate); !advances {
		t.Errorf("the first is a %T", ordered[0])
	}
	if _, starts := planned[0].(rollout.StartUpdate); !starts {
		t.Error("the plan's own order has changed")
	}
}
