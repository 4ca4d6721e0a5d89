package preflight

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coordinationfake "k8s.io/client-go/kubernetes/typed/coordination/v1/fake"
	clienttesting "k8s.io/client-go/testing"
)

// managerState is what the lease of OpenKruise's manager shows.
type managerState int32

const (
	expired managerState = iota
	renewed
	unreadable
)

// manager stands for OpenKruise's manager.
type manager struct{ state atomic.Int32 }

func (m *manager) set(state managerState) { m.state.Store(int32(state)) }

func (m *manager) leases() *coordinationfake.FakeCoordinationV1 {
	fake := &clienttesting.Fake{}
	fake.AddReactor("get", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
		state := managerState(m.state.Load())
		if state == unreadable {
			return true, nil, errors.New("the server is busy")
		}
		renewedAt := metav1.NowMicro()
		if state == expired {
			renewedAt.Time = renewedAt.Add(-time.Minute)
		}
		spec := coordinationv1.LeaseSpec{HolderIdentity: new("manager"), RenewTime: &renewedAt}
		return true, &coordinationv1.Lease{Spec: spec}, nil
	})
	return &coordinationfake.FakeCoordinationV1{Fake: fake}
}

// journal notes when work begins and ends.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) note(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

// work takes a second to stop, so that an overlap would show.
func (j *journal) work(name string) func(context.Context) error {
	return func(ctx context.Context) error {
		j.note(name)
		<-ctx.Done()
		time.Sleep(time.Second)
		j.note("end")
		return nil
	}
}

func TestTurnsFollowOpenKruise(t *testing.T) {
	cases := map[string]struct {
		// states each last a minute.
		states []managerState
		want   []string
	}{
		"with no manager, all starts at once": {
			states: []managerState{expired, expired},
			want:   []string{"alone", "end"},
		},
		"beside a manager, the rest never starts": {
			states: []managerState{renewed, renewed},
			want:   []string{"beside", "end"},
		},
		"the manager stops, comes back and stops again": {
			states: []managerState{renewed, expired, renewed, expired},
			want:   []string{"beside", "end", "alone", "end", "beside", "end", "alone", "end"},
		},
		"an unreadable lease holds the rest back": {
			states: []managerState{unreadable, expired},
			want:   []string{"beside", "end", "alone", "end"},
		},
		"an unreadable lease stops nothing": {
			states: []managerState{expired, unreadable},
			want:   []string{"alone", "end"},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if diff := cmp.Diff(c.want, takeTurns(t, c.states)); diff != "" {
					t.Error(diff)
				}
			})
		})
	}
}

func takeTurns(t *testing.T, states []managerState) []string {
	var m manager
	var j journal
	ctx, cancel := context.WithCancel(t.Context())
	m.set(states[0])
	go func() {
		defer cancel()
		for _, state := range states {
			m.set(state)
			time.Sleep(time.Minute)
		}
	}()
	if err := TakeTurnsWithOpenKruise(ctx, m.leases(), j.work("beside"), j.work("alone")); err != nil {
		t.Error(err)
	}
	return j.entries
}

func TestAFailureEndsTheTurns(t *testing.T) {
	failure := errors.New("failed")
	fail := func(context.Context) error { return failure }
	for name, state := range map[string]managerState{"beside the manager": renewed, "alone": expired} {
		t.Run(name, func(t *testing.T) {
			var m manager
			m.set(state)
			if err := TakeTurnsWithOpenKruise(t.Context(), m.leases(), fail, fail); !errors.Is(err, failure) {
				t.Errorf("got %v, want %v", err, failure)
			}
		})
	}
}
