package sim

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/berth-project/berth/internal/reconcile/executor"
)

// A process is a clock that is also an executor, which is how the controllers find it.
var _ executor.Executor = &process{}

// Now implements clock.PassiveClock.
func (p *process) Now() time.Time { return p.world.Now() }

// Since implements clock.PassiveClock.
func (p *process) Since(t time.Time) time.Duration { return p.world.Since(t) }

// RunLoop connects the loop to a queue that the timeline works on.
func (p *process) RunLoop(_ context.Context, loop executor.Loop) error {
	q := &queue{
		TypedRateLimiter: loop.Backoff,
		process:          p,
		name:             loop.Name,
		delayed:          map[cache.ObjectName]time.Time{},
	}
	q.sync = func(key cache.ObjectName) error { return loop.Process(q, key) }
	for _, source := range loop.Sources {
		if _, err := source.Attach(q); err != nil {
			return err
		}
	}
	loop.Started(q)
	return nil
}

// StartReflector gives the store its first list at once.
func (p *process) StartReflector(ctx context.Context, reflector executor.Reflector, _ *sync.WaitGroup) {
	informer := p.newInformer(ctx, reflector.Example, reflector.Namespace, reflector.Selectors)
	refill := func() { p.world.judge(reflector.Store.Replace(informer.GetStore().List(), "")) }
	refill()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { refill() },
		UpdateFunc: func(_, _ any) { refill() },
		DeleteFunc: func(any) { refill() },
	})
	p.world.judge(err)
}

// StartRecorder discards events.
func (p *process) StartRecorder(context.Context, executor.Events) (recorder record.EventRecorder, stop func()) {
	return &record.FakeRecorder{}, func() {}
}

// Parallel makes the calls one after another, in an order that the history's seed decides.
func (p *process) Parallel(ctx context.Context, _, count int, do func(i int)) {
	for _, i := range p.world.chance.Perm(count) {
		if ctx.Err() == nil {
			do(i)
		}
	}
}

// RandomName never repeats a name.
func (p *process) RandomName(length int) string {
	const letters = "bcdfghjklmnpqrstvwxz"
	p.world.names++
	name := make([]byte, length)
	digits := p.world.names * 7919
	for i := range name {
		name[i] = letters[digits%len(letters)]
		digits /= len(letters)
	}
	return string(name)
}
