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
		if !strings.Contains(cause, "boom") || !strings.Contains(cause, "goroutines_test.go") {
			t.Errorf("the panic lacks its cause or its stack: %s", cause)
		}
		if finished.Load() != 9 {
			t.Errorf("%d of the other 9 calls finished", finished.Load())
		}
	}()
	Goroutines{}.Parallel(t.Context(), 3, 10, func(i int) {
		if i == 4 {
			panic("boom")
		}
		finished.Add(1)
	})
}
