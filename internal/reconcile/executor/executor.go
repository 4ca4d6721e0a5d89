// Package executor holds all that is concurrent or random in the controllers, so that a simulator can take it over
// and repeat a run exactly.
package executor

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
)

// Executor runs a controller's work. Goroutines is the real one.
type Executor interface {
	// RunLoop works on the loop's keys until ctx ends. A simulator only connects the loop, and returns at once.
	RunLoop(ctx context.Context, loop Loop) error
	// StartReflector feeds a store until ctx ends, and adds its goroutine to running.
	StartReflector(ctx context.Context, reflector Reflector, running *sync.WaitGroup)
	// StartRecorder starts sending events.
	StartRecorder(ctx context.Context, events Events) (recorder record.EventRecorder, stop func())
	// Parallel calls do for 0…count-1, with at most workers calls at a time, until ctx ends.
	// If a call panics, Parallel does so in its caller's goroutine once the others have ended.
	Parallel(ctx context.Context, workers, count int, do func(i int))
	// RandomName returns consonants and digits.
	RandomName(length int) string
}

// For returns the executor that goes with a clock. Whoever simulates time must also decide what runs when, so a
// simulator's clock is its executor. For any other clock, and for nil, work runs in goroutines.
func For(clock clock.PassiveClock) Executor {
	if simulator, ok := clock.(Executor); ok {
		return simulator
	}
	return Goroutines{}
}

// Queue is the part of a workqueue that a loop puts keys into.
type Queue interface {
	Add(key cache.ObjectName)
	AddAfter(key cache.ObjectName, delay time.Duration)
	AddRateLimited(key cache.ObjectName)
	Forget(key cache.ObjectName)
}

// Loop is a queue and the work on its keys.
type Loop struct {
	Name    string
	Workers int
	Backoff workqueue.TypedRateLimiter[cache.ObjectName]
	Metrics workqueue.MetricsProvider
	// Sources feed the queue.
	Sources []Source
	// Started is called once the sources' caches are full, before the first key is processed.
	Started func(Queue)
	// Process works on one key, and deals with its own error. No key is with two workers at once.
	Process func(Queue, cache.ObjectName) error
}

// Source is an informer whose events become keys.
type Source struct {
	Informer cache.SharedInformer
	// Attach adds the event handler.
	Attach func(Queue) (cache.ResourceEventHandlerRegistration, error)
}

// Reflector describes a watch that a controller runs for itself.
type Reflector struct {
	// Example, Namespace and Selectors say what it watches, and Source gets that from a real client.
	Example   runtime.Object
	Namespace string
	Selectors metav1.ListOptions
	Source    cache.ListerWatcher
	Store     cache.ReflectorStore
}

// Events says where events go, and in whose name.
type Events struct {
	Sink       record.EventSink
	Scheme     *runtime.Scheme
	Source     corev1.EventSource
	Correlator record.CorrelatorOptions
}
