package executor

import (
	"context"
	"slices"
	"testing"
)

// batchRecorder notes the size of each batch, and makes its calls one after another.
type batchRecorder struct {
	Goroutines
	sizes []int
}

func (r *batchRecorder) Parallel(_ context.Context, _, count int, do func(i int)) {
	r.sizes = append(r.sizes, count)
	for i := range count {
		do(i)
	}
}

func TestSlowStart(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}
	for name, c := range map[string]struct {
		failing     []int
		cancelling  []int
		more        func() bool
		wantBatches []int
		wantCalls   []int
	}{
		"batches double until all is done": {
			wantBatches: []int{1, 2, 4, 3},
			wantCalls:   all,
		},
		"a write that can only fail is tried once": {
			failing:     all,
			wantBatches: []int{1},
			wantCalls:   all[:1],
		},
		"the batch with a failure is finished, and is the last": {
			failing:     []int{3},
			wantBatches: []int{1, 2, 4},
			wantCalls:   all[:7],
		},
		"More lets the run go on": {
			more:        func() bool { return true },
			wantBatches: []int{1, 2, 4, 3},
			wantCalls:   all,
		},
		"More ends the run between batches": {
			more:        func() bool { return false },
			wantBatches: []int{1},
			wantCalls:   all[:1],
		},
		"no batch starts after the context has ended": {
			cancelling:  []int{2},
			wantBatches: []int{1, 2},
			wantCalls:   all[:3],
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			batches := &batchRecorder{}
			var calls []int
			SlowStart{Executor: batches, Workers: 4, More: c.more}.Run(ctx, len(all), func(i int) bool {
				calls = append(calls, i)
				if slices.Contains(c.cancelling, i) {
					cancel()
				}
				return !slices.Contains(c.failing, i)
			})
			if !slices.Equal(batches.sizes, c.wantBatches) || !slices.Equal(calls, c.wantCalls) {
				t.Errorf("calls %v in batches of %v, want %v in %v", calls, batches.sizes, c.wantCalls, c.wantBatches)
			}
		})
	}
}
