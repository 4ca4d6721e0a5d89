package executor

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
)

func TestParallelHandsAPanicToItsCaller(t *testing.T) {
	var finished atomic.Int32
	defer func() {
		cause := fmt.Sprint(recover())
		if !strings.Contains(cause, "boom") || !strings.Contains(cause, "lockstep_test.go") || finished.Load() != 9 {
			t.Errorf("%d calls finished, and the panic was %s", finished.Load(), cause)
		}
	}()
	Goroutines{}.Parallel(t.Context(), 3, 10, func(i int) {
		if i == 4 {
			panic("boom")
		}
		finished.Add(1)
	})
}
