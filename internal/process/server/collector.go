package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	leastHeadroom = 20 * mebibyte
	// headroomPercent is the share of the heap in use by which a large heap may grow.
	headroomPercent = 40
	// Go's collector waits for a heap of 4 MiB times its percentage, however little is in use.
	smallestHeap = 4 * mebibyte
)

// PaceCollector sets how far the heap grows between two collections, unless $GOGC does. Go lets it double.
// That has a small heap collected many times a second, and doubles the memory of a large cache.
func PaceCollector() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
}

// pace sets the percentage for the next collection, and has itself called after that.
func pace(struct{}) {
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(inUse)
	debug.SetGCPercent(growthPercent(inUse[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}

// growthPercent is 200 for 10 MiB in use, 100 for 20 MiB, and 40 from 50 MiB on.
func growthPercent(inUse uint64) int {
	return int(max(100*leastHeadroom/max(inUse, smallestHeap), headroomPercent))
}
