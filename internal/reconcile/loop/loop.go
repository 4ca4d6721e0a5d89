// Package loop is the workqueue loop that every controller runs.
package loop

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
)

const (
	defaultWorkers = 8
	firstRetry     = 50 * time.Millisecond
	longestRetry   = 30 * time.Second
)

// ErrLater ends a sync that has put itself off until its wake-up. It is not counted, and the key keeps its backoff.
var ErrLater = errors.New("put off")

// SyncFunc reconciles one object. A positive wakeAfter queues the key again after that
// time, with or without an error. An error is retried with backoff, but for ErrLater and ownwrites.ErrCacheBehind.
type SyncFunc func(ctx context.Context, key cache.ObjectName) (wakeAfter time.Duration, err error)

// Queue is where event handlers put keys.
type Queue interface {
	Add(key cache.ObjectName)
	AddAfter(key cache.ObjectName, delay time.Duration)
}

// Config describes a loop.
type Config struct {
	Name       string
	Workers    int               // 0 means 8
	Executor   executor.Executor // nil means goroutines
	Registerer prometheus.Registerer
	Sources    []Source
	Sync       SyncFunc
	// Background, if set, connects other sources of keys. It is called once the caches are
	// full and before the first sync, and must not block.
	Background func(context.Context, Queue)
}

// Loop feeds keys from its sources to its sync function, one worker per key at a time.
type Loop struct {
	config  Config
	metrics loopMetrics
}

// New registers the loop's metrics. It starts nothing.
func New(config Config) (*Loop, error) {
	if config.Workers <= 0 {
		config.Workers = defaultWorkers
	}
	if config.Executor == nil {
		config.Executor = executor.Goroutines{}
	}
	if config.Background == nil {
		config.Background = func(context.Context, Queue) {}
	}
	loopMetrics, err := newLoopMetrics(config.Registerer, config.Name)
	if err != nil {
		return nil, fmt.Errorf("registering the metrics of %s: %w", config.Name, err)
	}
	return &Loop{config: config, metrics: loopMetrics}, nil
}

// Run waits for the sources' caches, then syncs until ctx ends. It returns once its
// workers have stopped and its handlers have left the informers.
func (l *Loop) Run(ctx context.Context) error {
	logger := klog.FromContext(ctx).WithName(l.config.Name)
	ctx = klog.NewContext(ctx, logger)

	var sources []executor.Source
	for _, source := range l.config.Sources {
		sources = append(sources, source.loggingTo(logger))
	}
	return l.config.Executor.RunLoop(ctx, executor.Loop{
		Name:    l.config.Name,
		Workers: l.config.Workers,
		Backoff: workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](firstRetry, longestRetry),
		Metrics: l.metrics.queue,
		Sources: sources,
		Started: func(queue executor.Queue) { l.config.Background(ctx, queue) },
		Process: func(queue executor.Queue, key cache.ObjectName) error { return l.process(ctx, queue, key) },
	})
}

// process syncs one key, and queues it again as the outcome asks.
func (l *Loop) process(ctx context.Context, queue executor.Queue, key cache.ObjectName) error {
	logger := klog.FromContext(ctx).WithValues("object", key)
	ctx = klog.NewContext(ctx, logger)

	start := time.Now()
	var wakeAfter time.Duration
	err := Confine(func() (err error) {
		wakeAfter, err = l.config.Sync(ctx, key)
		return err
	})
	if wakeAfter > 0 {
		queue.AddAfter(key, wakeAfter)
	}
	if ctx.Err() != nil || errors.Is(err, ErrLater) {
		return err
	}
	l.metrics.duration.Observe(time.Since(start).Seconds())
	result := l.handleOutcome(ctx, queue, key, err)
	l.metrics.syncs.WithLabelValues(result).Inc()
	return err
}

// handleOutcome decides whether and when a key is retried. It returns the result that the sync is counted under.
func (l *Loop) handleOutcome(ctx context.Context, queue executor.Queue, key cache.ObjectName, err error) string {
	logger := klog.FromContext(ctx)
	switch {
	case err == nil:
		queue.Forget(key)
		return "success"
	case errors.Is(err, ownwrites.ErrCacheBehind):
		l.metrics.skips.Inc()
		return "cache_behind"
	case apierrors.IsConflict(err):
		logger.V(4).Info("Planning again after a conflict", "err", err)
		queue.AddRateLimited(key)
		return "conflict"
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// Nothing can be created in the namespace any more, and the object is about to be deleted.
		logger.V(4).Info("The namespace is terminating", "err", err)
		queue.AddAfter(key, longestRetry)
		return "namespace_terminating"
	default:
		l.metrics.failures.Inc()
		utilruntime.HandleErrorWithContext(ctx, err, "Sync failed")
		queue.AddRateLimited(key)
		return "error"
	}
}

// Confine turns a panic into an error. Work in a goroutine that the executor did not start needs it.
func Confine(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}
