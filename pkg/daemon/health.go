package daemon

import (
	"context"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

const (
	probeEvery         = 5 * time.Second
	probeEveryWhenDown = time.Second
)

// runtimeState is the outcome of one probe. The zero value is before the first.
type runtimeState struct {
	canPull bool
	message string
}

// runtimeHealth shares the probes' outcomes.
type runtimeHealth struct {
	probeNow chan struct{}

	mu    sync.Mutex
	state runtimeState
	// probed is closed, and replaced, after each probe.
	probed chan struct{}
}

func newRuntimeHealth() *runtimeHealth {
	return &runtimeHealth{probeNow: make(chan struct{}, 1), probed: make(chan struct{})}
}

func (h *runtimeHealth) get() runtimeState {
	state, _ := h.observe()
	return state
}

func (h *runtimeHealth) observe() (runtimeState, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state, h.probed
}

func (h *runtimeHealth) set(state runtimeState) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changed, h.state = h.state != state, state
	close(h.probed)
	h.probed = make(chan struct{})
	return changed
}

// awaitRuntime returns once the runtime answers, or ctx ends.
func (h *runtimeHealth) awaitRuntime(ctx context.Context) {
	for state, probed := h.observe(); !state.canPull && ctx.Err() == nil; state, probed = h.observe() {
		select {
		case <-probed:
		case <-ctx.Done():
		}
	}
}

// isDown probes at once.
func (h *runtimeHealth) isDown(ctx context.Context) bool {
	_, probed := h.observe()
	select {
	case h.probeNow <- struct{}{}:
	default:
	}
	select {
	case <-probed:
	case <-ctx.Done():
	}
	return !h.get().canPull
}

func (d *Daemon) watchRuntime(ctx context.Context) {
	for {
		version, err := d.runtime.Probe(ctx)
		if ctx.Err() != nil {
			return
		}
		state, up, pause := runtimeState{true, version}, 1.0, probeEvery
		if err != nil {
			state, up, pause = runtimeState{false, err.Error()}, 0, probeEveryWhenDown
		}
		d.metrics.canPull.Set(up)
		if d.health.set(state) {
			klog.FromContext(ctx).Info("Container runtime", "canPull", state.canPull, "detail", state.message)
			d.wake()
		}
		select {
		case <-time.After(pause):
		case <-d.health.probeNow:
		case <-ctx.Done():
		}
	}
}
