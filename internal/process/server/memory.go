package server

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	mebibyte = 1 << 20

	// A process is quiet if it allocates no more than quietBytes in quietPeriod.
	quietBytes  = mebibyte
	quietPeriod = 2 * time.Second
)

// ReturnMemoryWhenQuiet runs until ctx ends. After a burst of work, Go keeps the heap's headroom for the
// next. A controller rests most of the time, so this gives that back to the node.
func ReturnMemoryWhenQuiet(ctx context.Context) {
	var h heapWatcher
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(samples)
		if h.observe(samples[0].Value.Uint64(), samples[1].Value.Uint64()) {
			debug.FreeOSMemory()
		}
	}, quietPeriod)
}

// heapWatcher holds the total of all allocations at two moments.
type heapWatcher struct{ atLastLook, atLastReturn uint64 }

// observe takes the bytes that have ever been allocated, and those in use. It says whether to return memory now.
//
// That costs a collection, whose work grows with the bytes in use. With 100 MiB in use, it waits for 50 MiB of
// allocations, so a steady trickle causes at most twice the collections that Go would make by itself.
func (h *heapWatcher) observe(allocated, inUse uint64) (due bool) {
	isQuiet := allocated-h.atLastLook <= quietBytes
	isWorthIt := allocated-h.atLastReturn >= max(inUse/2, 4*mebibyte)
	h.atLastLook = allocated
	if !isQuiet || !isWorthIt {
		return false
	}
	h.atLastReturn = allocated
	return true
}
