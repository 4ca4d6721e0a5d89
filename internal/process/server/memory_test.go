package server

import (
	"slices"
	"testing"
)

func TestWhenMemoryIsReturned(t *testing.T) {
	tests := map[string]struct {
		// allocatedMiB is the total at each look, with 100 MiB in use.
		allocatedMiB []uint64
		wantAt       []int
	}{
		"once after a burst":       {allocatedMiB: []uint64{200, 400, 400, 400, 401}, wantAt: []int{2}},
		"never while it is busy":   {allocatedMiB: []uint64{200, 202, 204, 400}},
		"not for a little garbage": {allocatedMiB: []uint64{200, 200, 249, 249, 250}, wantAt: []int{1, 4}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			var h heapWatcher
			var at []int
			for i, allocated := range test.allocatedMiB {
				if h.observe(allocated*mebibyte, 100*mebibyte) {
					at = append(at, i)
				}
			}
			if !slices.Equal(at, test.wantAt) {
				t.Errorf("memory is returned at the looks %v, want %v", at, test.wantAt)
			}
		})
	}
}
