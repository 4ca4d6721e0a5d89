package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// preemptAfter is how long a namespace with no worker waits before it takes one from another.
const preemptAfter = 5 * time.Second

// errPreempted ends an attempt whose worker went to another namespace.
var errPreempted = errors.New("the worker went to another namespace")

// workers limits the attempts that run at once, and shares them between namespaces, so that
// one namespace's pulls from a registry that never answers do not hold back the others.
type workers struct {
	limit int

	mu sync.Mutex
	// Both are in the order of arrival.
	running, waiting []*turn
}

// turn is one attempt's place in the line for a worker.
type turn struct {
	namespace string
	granted   chan struct{}
	cancel    context.CancelCauseFunc
	preempted bool
}

// heldWorker is the right to make one attempt.
type heldWorker struct {
	// ctx is the attempt's. It ends with the cause errPreempted if the worker is taken away.
	ctx context.Context
	// free must be called when the attempt has ended.
	free func()
}

// take waits for a worker.
func (w *workers) take(ctx context.Context, namespace string) (heldWorker, error) {
	attempt, cancel := context.WithCancelCause(ctx)
	t := &turn{namespace: namespace, granted: make(chan struct{}), cancel: cancel}
	w.join(t)
	for {
		select {
		case <-t.granted:
			return heldWorker{ctx: attempt, free: func() { w.leave(t) }}, nil
		case <-ctx.Done():
			w.leave(t)
			return heldWorker{}, ctx.Err()
		case <-time.After(preemptAfter):
			w.preemptFor(namespace)
		}
	}
}

func (w *workers) join(t *turn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = append(w.waiting, t)
	w.grant()
}

func (w *workers) leave(t *turn) {
	t.cancel(nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = without(w.running, t)
	w.waiting = without(w.waiting, t)
	w.grant()
}

// grant gives each free worker to the first waiter among the namespaces that have the fewest.
func (w *workers) grant() {
	for len(w.running) < w.limit && len(w.waiting) > 0 {
		held := w.held()
		next := slices.MinFunc(w.waiting, func(a, b *turn) int { return held[a.namespace] - held[b.namespace] })
		w.waiting = without(w.waiting, next)
		w.running = append(w.running, next)
		close(next.granted)
	}
}

// preemptFor ends the latest attempt of the namespace with the most workers, if this one has none.
// No namespace loses its last worker, so its oldest attempt always runs to its end. With a limit of 4,
// if namespace a runs three attempts and b runs one, a waiter from c ends a's third.
func (w *workers) preemptFor(namespace string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	held := w.held()
	if held[namespace] > 0 || slices.ContainsFunc(w.running, func(t *turn) bool { return t.preempted }) {
		return
	}
	var latest *turn
	for _, t := range w.running {
		if held[t.namespace] > 1 && (latest == nil || held[t.namespace] >= held[latest.namespace]) {
			latest = t
		}
	}
	if latest != nil {
		latest.preempted = true
		latest.cancel(errPreempted)
	}
}

// held counts the workers of each namespace.
func (w *workers) held() map[string]int {
	held := map[string]int{}
	for _, t := range w.running {
		held[t.namespace]++
	}
	return held
}

func without(turns []*turn, t *turn) []*turn {
	return slices.DeleteFunc(turns, func(other *turn) bool { return other == t })
}
