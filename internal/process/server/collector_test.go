package server

import (
	"context"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestGrowthPercent(t *testing.T) {
	for inUse, want := range map[uint64]int{0: 500, 10 * mebibyte: 200, 50 * mebibyte: 40, 2048 * mebibyte: 40} {
		if got := growthPercent(inUse); got != want {
			t.Errorf("%d bytes in use give %d%%, want %d%%", inUse, got, want)
		}
	}
}

func TestCollectorFollowsAGrowingHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	PaceCollector()
	cache := make([]byte, 64*mebibyte)
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	hasFollowed := func(context.Context) (bool, error) {
		runtime.GC()
		metrics.Read(percent)
		return percent[0].Value.Uint64() == headroomPercent, nil
	}
	if err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, hasFollowed); err != nil {
		t.Errorf("the heap may grow by %d%%", percent[0].Value.Uint64())
	}
	runtime.KeepAlive(cache)
}
