// Package measure sends the queries of canary checks to Prometheus in a loop of its own, so that no sync waits for one.
package measure

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

const queriesPerSecond = 10

// Queries serves one controller. An asker is a workload's key in that controller's queue.
//
// The loop's keys are namespaces. So each has one query in flight, and slow ones hold up only their own.
type Queries struct {
	server   server
	clock    clock.PassiveClock
	executor executor.Executor
	loop     *loop.Loop
	limiter  *rate.Limiter

	mu sync.Mutex
	// queue is nil until the loop has started.
	queue    loop.Queue
	answered func(asker cache.ObjectName)
	// lines has the unanswered queries of each namespace, oldest first.
	lines   map[string]*line
	answers map[cache.ObjectName]map[string]steps.Answer
}

type line struct {
	requests []request
	// turn is when the limiter lets the first be sent; zero if it has not been asked.
	turn time.Time
}

type request struct {
	asker cache.ObjectName
	steps.Query
}

// New starts nothing. The name is the loop's, in logs and metrics.
func New(name string, config api.Config, clock clock.PassiveClock, registerer prometheus.Registerer) (*Queries, error) {
	server, err := newServer(config)
	if err != nil {
		return nil, err
	}
	q := &Queries{
		server:   server,
		clock:    clock,
		executor: executor.For(clock),
		limiter:  rate.NewLimiter(queriesPerSecond, queriesPerSecond),
		lines:    map[string]*line{},
		answers:  map[cache.ObjectName]map[string]steps.Answer{},
	}
	q.loop, err = loop.New(loop.Config{
		Name:       name,
		Executor:   q.executor,
		Registerer: registerer,
		Sync:       q.sendNext,
		Background: q.started,
	})
	return q, err
}

// Alongside sends queries for as long as run takes.
func (q *Queries) Alongside(ctx context.Context, run func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	runs := []func(context.Context) error{run, q.loop.Run}
	errs := make([]error, len(runs))
	q.executor.Parallel(ctx, len(runs), len(runs), func(i int) {
		errs[i] = runs[i](ctx)
		if errs[i] != nil {
			stop(errs[i])
		}
	})
	return errors.Join(errs...)
}

func (q *Queries) started(_ context.Context, queue loop.Queue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue = queue
	for _, namespace := range slices.Sorted(maps.Keys(q.lines)) {
		queue.Add(cache.ObjectName{Name: namespace})
	}
}

// Connect must come before Ask. answered is told who has a new answer.
func (q *Queries) Connect(answered func(asker cache.ObjectName)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.answered = answered
}

// Ask replaces an asker's queries. One that it has asked before keeps its place, or its answer.
func (q *Queries) Ask(asker cache.ObjectName, queries []steps.Query) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[asker.Namespace]
	if l == nil && len(queries) == 0 {
		return
	}
	if l == nil {
		l = &line{}
		q.lines[asker.Namespace] = l
	}
	l.requests = slices.DeleteFunc(l.requests, func(r request) bool {
		return r.asker == asker && !slices.ContainsFunc(queries, r.repeats)
	})
	for _, query := range queries {
		i := slices.IndexFunc(l.requests, func(r request) bool { return r.asker == asker && r.repeats(query) })
		switch {
		case i >= 0:
			l.requests[i].Query = query // its variables may have changed
		case q.answers[asker][query.Check].ID != query.ID:
			l.requests = append(l.requests, request{asker, query})
		}
	}
	if q.queue != nil {
		q.queue.Add(cache.ObjectName{Name: asker.Namespace})
	}
}

func (r request) repeats(query steps.Query) bool { return r.Check == query.Check && r.ID == query.ID }

// Answers returns the latest answer of each of an asker's checks.
func (q *Queries) Answers(asker cache.ObjectName) map[string]steps.Answer {
	q.mu.Lock()
	defer q.mu.Unlock()
	return maps.Clone(q.answers[asker])
}

// Forget drops an asker's queries and answers.
func (q *Queries) Forget(asker cache.ObjectName) {
	q.Ask(asker, nil)
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.answers, asker)
}

// sendNext sends a namespace's oldest query, once the rate allows.
func (q *Queries) sendNext(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	next, wait := q.takeTurn(key.Name)
	if next == nil {
		return wait, loop.ErrLater
	}
	answer := steps.Answer{ID: next.ID, SentAt: q.clock.Now()}
	values, err := q.server.query(ctx, next.PromQL)
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	answer.Values = values
	if err != nil {
		answer.Problem = err.Error()
	}
	q.deliver(*next, answer)
	return time.Nanosecond, nil
}

// takeTurn returns the request to send now, or how long to wait for one; zero if there is none.
func (q *Queries) takeTurn(namespace string) (next *request, wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l, now := q.lines[namespace], q.clock.Now()
	if l == nil || len(l.requests) == 0 {
		delete(q.lines, namespace)
		return nil, 0
	}
	if l.turn.IsZero() {
		l.turn = now.Add(q.limiter.ReserveN(now, 1).DelayFrom(now))
	}
	if now.Before(l.turn) {
		return nil, l.turn.Sub(now)
	}
	l.turn = time.Time{}
	return new(l.requests[0]), 0
}

// deliver drops the answer to a query that is no longer wanted.
func (q *Queries) deliver(sent request, answer steps.Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[sent.asker.Namespace]
	i := slices.IndexFunc(l.requests, func(r request) bool { return r.asker == sent.asker && r.repeats(sent.Query) })
	if i < 0 {
		return
	}
	l.requests = slices.Delete(l.requests, i, i+1)
	if q.answers[sent.asker] == nil {
		q.answers[sent.asker] = map[string]steps.Answer{}
	}
	q.answers[sent.asker][sent.Check] = answer
	q.answered(sent.asker)
}
