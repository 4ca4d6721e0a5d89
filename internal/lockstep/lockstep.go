// Package lockstep holds all that is concurrent or random in the controllers, so that a
// simulator can take it over and repeat a run exactly. No command installs a driver.
package lockstep

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Queue is the part of a workqueue that a loop puts keys into.
type Queue interface {
	Add(key cache.ObjectName)
	AddAfter(key cache.ObjectName, delay time.Duration)
	AddRateLimited(key cache.ObjectName)
	Forget(key cache.ObjectName)
}

// Driver stands in for workers, informers' goroutines and chance. Under a driver, a
// controller's Run connects it and returns at once.
type Driver interface {
	// Queue returns a queue whose keys the driver passes to process, one at a time.
	Queue(name string, backoff workqueue.TypedRateLimiter[cache.ObjectName], process func(cache.ObjectName) error) Queue
	// Informer returns a synced informer, which the driver feeds until ctx ends.
	Informer(ctx context.Context, example runtime.Object, namespace string, options metav1.ListOptions) cache.SharedIndexInformer
	// Perm returns 0…count-1 in some order.
	Perm(count int) []int
	// Name returns a string that it has not returned before.
	Name(length int) string
}

type driverKey struct{}

// With returns a context under which controllers run in lockstep.
func With(ctx context.Context, driver Driver) context.Context {
	return context.WithValue(ctx, driverKey{}, driver)
}

// From returns the context's driver, or nil.
func From(ctx context.Context) Driver {
	driver, _ := ctx.Value(driverKey{}).(Driver)
	return driver
}

// Parallel calls do for 0…count-1, with at most workers calls at a time, until ctx ends.
// If a call panics, Parallel does so in its caller's goroutine once the others have ended.
func Parallel(ctx context.Context, workers, count int, do func(i int)) {
	driver := From(ctx)
	if count == 1 && driver == nil && ctx.Err() == nil {
		do(0) // a new goroutine would have to grow its stack
		return
	}
	if driver == nil {
		inGoroutines(ctx, workers, count, do)
		return
	}
	for _, i := range driver.Perm(count) {
		if ctx.Err() == nil {
			do(i)
		}
	}
}

func inGoroutines(ctx context.Context, workers, count int, do func(i int)) {
	var firstPanic atomic.Pointer[string]
	workqueue.ParallelizeUntil(ctx, workers, count, func(i int) {
		defer func() {
			if cause := recover(); cause != nil {
				firstPanic.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", cause, debug.Stack())))
			}
		}()
		do(i)
	})
	if cause := firstPanic.Load(); cause != nil {
		panic(*cause)
	}
}

// RandomName returns consonants and digits.
func RandomName(ctx context.Context, length int) string {
	if driver := From(ctx); driver != nil {
		return driver.Name(length)
	}
	return rand.String(length)
}
