// Package slowstart runs writes in doubling batches, so that a write which can only fail is tried once.
package slowstart

import (
	"context"
	"sync/atomic"

	"github.com/berth-project/berth/internal/lockstep"
)

// Run calls do for 0…count-1 in batches of 1, 2, 4, …, with at most workers calls at a time.
// It stops after a batch in which a call returned false or after which more returns false,
// and returns how many calls it made.
func Run(ctx context.Context, count, workers int, more func() bool, do func(i int) (ok bool)) int {
	var failed atomic.Bool
	done := 0
	for size := 1; done < count && ctx.Err() == nil; size *= 2 {
		size = min(size, count-done)
		lockstep.Parallel(ctx, workers, size, func(i int) {
			if !do(done + i) {
				failed.Store(true)
			}
		})
		done += size
		if failed.Load() || !more() {
			break
		}
	}
	return done
}
