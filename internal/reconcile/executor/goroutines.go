package executor

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/rand"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// Goroutines is the executor outside the simulator.
type Goroutines struct{}

// RunLoop returns once its workers have stopped and its handlers have left the informers.
func (Goroutines) RunLoop(ctx context.Context, loop Loop) error {
	config := workqueue.TypedRateLimitingQueueConfig[cache.ObjectName]{Name: loop.Name, MetricsProvider: loop.Metrics}
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(loop.Backoff, config)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer queue.ShutDown()

	var synced []cache.DoneChecker
	for _, source := range loop.Sources {
		registration, err := source.Attach(queue)
		if err != nil {
			return fmt.Errorf("%s: watching: %w", loop.Name, err)
		}
		defer detach(ctx, source.Informer, registration)
		synced = append(synced, registration.HasSyncedChecker())
	}
	if !cache.WaitFor(ctx, "", synced...) {
		return nil
	}

	loop.Started(queue)
	klog.FromContext(ctx).Info("Started", "workers", loop.Workers)
	for range loop.Workers {
		workers.Go(func() { work(ctx, loop, queue) })
	}
	<-ctx.Done()
	return nil
}

func work(ctx context.Context, loop Loop, queue workqueue.TypedRateLimitingInterface[cache.ObjectName]) {
	for {
		key, shutDown := queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		_ = loop.Process(queue, key) // it has dealt with the error
		queue.Done(key)
	}
}

func detach(ctx context.Context, informer cache.SharedInformer, registration cache.ResourceEventHandlerRegistration) {
	if err := informer.RemoveEventHandler(registration); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Removing an event handler failed")
	}
}

// StartReflector implements Executor.
func (Goroutines) StartReflector(ctx context.Context, described Reflector, running *sync.WaitGroup) {
	reflector := cache.NewReflector(described.Source, described.Example, described.Store, 0)
	running.Go(func() { reflector.RunWithContext(ctx) })
}

// StartRecorder implements Executor.
func (Goroutines) StartRecorder(ctx context.Context, events Events) (recorder record.EventRecorder, stop func()) {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(events.Correlator))
	broadcaster.StartRecordingToSink(events.Sink)
	recorder = broadcaster.NewRecorder(events.Scheme, events.Source).WithLogger(klog.FromContext(ctx))
	return recorder, broadcaster.Shutdown
}

// Parallel implements Executor.
func (Goroutines) Parallel(ctx context.Context, workers, count int, do func(i int)) {
	if count == 1 && ctx.Err() == nil {
		do(0) // a new goroutine would have to grow its stack
		return
	}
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

// RandomName implements Executor.
func (Goroutines) RandomName(length int) string { return rand.String(length) }
