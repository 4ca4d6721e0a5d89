package executor

import (
	"context"
	"sync/atomic"
)

// SlowStart runs writes in batches of 1, 2, 4, …, so that a write which can only fail is tried once.
type SlowStart struct {
	Executor Executor
	// Workers bounds the calls at a time.
	Workers int
	// More, if set, is asked after each batch whether to go on.
	More func() bool
}

// Run calls do for 0…count-1. It stops after a batch in which a call returned false.
func (s SlowStart) Run(ctx context.Context, count int, do func(i int) (ok bool)) {
	var failed atomic.Bool
	done := 0
	for size := 1; done < count && ctx.Err() == nil; size *= 2 {
		size = min(size, count-done)
		s.Executor.Parallel(ctx, s.Workers, size, func(i int) {
			if !do(done + i) {
				failed.Store(true)
			}
		})
		done += size
		if failed.Load() {
			return
		}
		if s.More != nil && !s.More() {
			return
		}
	}
}
