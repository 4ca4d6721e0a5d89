package daemon

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/inplace"
)

const (
	// pollExitsEvery is well below the time that the kubelet takes to start the next container.
	// CRI's stream of events will not do: some runtimes give each event to one reader, and the kubelet may be one.
	pollExitsEvery = 10 * time.Millisecond
	// mostImagesForExits ends the reports of exits where each would make the API server rewrite a large NodeImage.
	mostImagesForExits = 50
)

// exitWatcher finds out when the kubelet has stopped a container for a new image, which the kubelet itself tells only
// after its next relist. The controller can then open the pod's gate in time for that.
type exitWatcher struct {
	*restarter
	// podsChanged has room for one signal.
	podsChanged chan struct{}

	mu sync.Mutex
	// exited has the IDs of the exited containers that some pod still waits for.
	exited sets.Set[string]
}

func (w *exitWatcher) notify() {
	select {
	case w.podsChanged <- struct{}{}:
	default:
	}
}

// run polls the runtime only while some pod waits for a container that still runs.
func (w *exitWatcher) run(ctx context.Context) {
	var awaited map[string]types.UID
	var nextPoll <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.podsChanged:
			awaited = w.awaited()
		case <-nextPoll:
		}
		exited, err := w.findExited(ctx, awaited)
		w.store(exited)
		switch {
		case err != nil:
			klog.FromContext(ctx).V(2).Info("Asking whether a container has exited failed", "err", err)
			nextPoll = time.After(retryStopAfter)
		case exited.Len() < len(awaited):
			nextPoll = time.After(pollExitsEvery)
		default:
			nextPoll = nil
		}
	}
}

// awaited maps the IDs of the containers whose exits would open a gate to their pods.
func (w *exitWatcher) awaited() map[string]types.UID {
	awaited := map[string]types.UID{}
	for _, object := range w.pods.GetStore().List() {
		pod, isPod := object.(*corev1.Pod)
		if !isPod || !podstate.Active(pod) {
			continue
		}
		for _, id := range inplace.AwaitedExits(pod) {
			awaited[id] = pod.UID
		}
	}
	return awaited
}

func (w *exitWatcher) findExited(ctx context.Context, awaited map[string]types.UID) (sets.Set[string], error) {
	ctx, cancel := context.WithTimeout(ctx, runtimeCallTimeout)
	defer cancel()
	exited := sets.New[string]()
	for id, pod := range awaited {
		hasExited, err := w.runtime.HasExited(ctx, id, pod)
		if err != nil {
			return exited, err
		}
		if hasExited {
			exited.Insert(id)
		}
	}
	return exited, nil
}

// store has any news reported.
func (w *exitWatcher) store(exited sets.Set[string]) {
	w.mu.Lock()
	isNews := !w.exited.IsSuperset(exited)
	w.exited = exited
	w.mu.Unlock()
	if isNews {
		w.wake()
	}
}

// news returns the list to report, or nil if the stored one has all of it. Dropping an ID is not worth a write.
func (w *exitWatcher) news(stored []string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	exited := sets.List(w.exited)
	isNew := func(id string) bool { return !slices.Contains(stored, id) }
	if !slices.ContainsFunc(exited, isNew) {
		return nil
	}
	return exited
}
