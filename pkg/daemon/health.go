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

func (s runtimeState) isProbed() bool { return s != runtimeState{} }

// runtimeHealth shares the probes' outcomes.
type runtimeHealth struct {
	probeWanted chan struct{}

	mu    sync.Mutex
	state runtimeState
	// probed is closed, and replaced, after each probe.
	probed chan struct{}
}

func newRuntimeHealth() *runtimeHealth {
	return &runtimeHealth{probeWanted: make(chan struct{}, 1), probed: make(chan struct{})}
}

func (h *runtimeHealth) get() runtimeState {
	state, _ := h.observe()
	return state
}

// observe also returns a channel that the next probe closes.
func (h *runtimeHealth) observe() (runtimeState, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state, h.probed
}

func (h *runtimeHealth) set(state runtimeState) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changed = h.state != state
	h.state = state
	close(h.probed)
	h.probed = make(chan struct{})
	return changed
}

// awaitRuntime returns once the runtime answers, or ctx ends.
func (h *runtimeHealth) awaitRuntime(ctx context.Context) {
	for ctx.Err() == nil {
		state, probed := h.observe()
		if state.canPull {
			return
		}
		select {
		case <-probed:
		case <-ctx.Done():
		}
	}
}

// probeNow asks for a probe and waits for its outcome. If ctx ends first, it returns the last one's.
func (h *runtimeHealth) probeNow(ctx context.Context) runtimeState {
	_, probed := h.observe()
	select {
	case h.probeWanted <- struct{}{}:
	default: // one is asked for already
	}
	select {
	case <-probed:
	case <-ctx.Done():
	}
	return h.get()
}

// watchHealth probes the runtime until ctx ends.
func (d *Daemon) watchHealth(ctx context.Context) {
	for {
		state := d.probeRuntime(ctx)
		if ctx.Err() != nil {
			return
		}
		d.recordHealth(ctx, state)
		pause := probeEveryWhenDown
		if state.canPull {
			pause = probeEvery
		}
		select {
		case <-time.After(pause):
		case <-d.health.probeWanted:
		case <-ctx.Done():
		}
	}
}

func (d *Daemon) probeRuntime(ctx context.Context) runtimeState {
	version, err := d.runtime.Probe(ctx)
	if err != nil {
		return runtimeState{canPull: false, message: err.Error()}
	}
	return runtimeState{canPull: true, message: version}
}

func (d *Daemon) recordHealth(ctx context.Context, state runtimeState) {
	if state.canPull {
		d.metrics.canPull.Set(1)
	} else {
		d.metrics.canPull.Set(0)
	}
	if changed := d.health.set(state); changed {
		klog.FromContext(ctx).Info("Container runtime", "canPull", state.canPull, "detail", state.message)
		d.wake()
	}
}
