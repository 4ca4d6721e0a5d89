// Package configwatch watches the ConfigMaps and Secrets that workloads follow, each by its name.
package configwatch

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/internal/reconcile/executor"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/controller/internal/narrowwatch"
)

// Watches serves one controller. A holder is a workload's key in that controller's queue.
type Watches struct {
	byKind  map[string]*narrowwatch.Watches[podconfig.Content]
	key     *digestKey
	changed func(holder cache.ObjectName)
}

// New starts nothing. The key of Secrets' digests is kept in keyNamespace; if that is empty, no Secret is followed.
func New(client kubernetes.Interface, clock clock.PassiveClock, keyNamespace string) *Watches {
	run := executor.For(clock)
	return &Watches{
		byKind: map[string]*narrowwatch.Watches[podconfig.Content]{
			podconfig.ConfigMap: narrowwatch.ConfigMaps(client, run, podconfig.OfConfigMap),
			podconfig.Secret:    narrowwatch.Secrets(client, run, podconfig.OfSecret),
		},
		key: &digestKey{client: client, clock: clock, namespace: keyNamespace},
	}
}

// Start must come before Hold. changed is told whose objects have changed.
func (w *Watches) Start(ctx context.Context, changed func(holder cache.ObjectName)) {
	w.changed = changed
	for _, watches := range w.byKind {
		watches.Start(ctx, changed)
	}
}

// Stop waits for the watches, once Start's context has ended.
func (w *Watches) Stop() {
	for _, watches := range w.byKind {
		watches.Stop()
	}
}

// Reader reads what the holder holds. It makes no request.
func (w *Watches) Reader(holder cache.ObjectName) podconfig.Reader {
	return func(object podconfig.Object) podconfig.Reading {
		key, refusal := w.key.state()
		if object.Kind == podconfig.ConfigMap {
			return w.read(holder, object)
		}
		if key == nil {
			return podconfig.Reading{Refusal: refusal}
		}
		reading := w.read(holder, object)
		reading.Content = reading.Content.KeyedWith(key)
		return reading
	}
}

func (w *Watches) read(holder cache.ObjectName, object podconfig.Object) podconfig.Reading {
	watch := w.byKind[object.Kind].Held(holder, narrowwatch.Named(holder.Namespace, object.Name))
	if watch == nil {
		return podconfig.Reading{}
	}
	found, err := watch.List()
	switch {
	case errors.Is(err, ownwrites.ErrCacheBehind):
		return podconfig.Reading{}
	case err != nil:
		return podconfig.Reading{Refusal: err.Error()}
	case len(found) == 0:
		return podconfig.Reading{Known: true}
	default:
		return podconfig.Reading{Known: true, Content: found[0]}
	}
}

// Hold replaces the objects that a holder follows, and has it queued again if there is more to read now.
// It returns when to be called again; zero for never.
func (w *Watches) Hold(ctx context.Context, holder cache.ObjectName, objects []podconfig.Object) (retryAt time.Time) {
	scopes := map[string][]narrowwatch.Scope{}
	read := w.Reader(holder)
	var unread []podconfig.Object
	for _, object := range objects {
		scopes[object.Kind] = append(scopes[object.Kind], narrowwatch.Named(holder.Namespace, object.Name))
		if reading := read(object); !reading.Known && reading.Refusal == "" {
			unread = append(unread, object)
		}
	}
	if len(scopes[podconfig.Secret]) > 0 {
		retryAt = w.key.load(ctx)
	}
	if key, _ := w.key.state(); key == nil {
		delete(scopes, podconfig.Secret)
	}
	for _, kind := range []string{podconfig.ConfigMap, podconfig.Secret} {
		w.byKind[kind].Hold(holder, scopes[kind]...)
	}

	// A watch that another workload has filled already sends no event.
	for _, object := range unread {
		if reading := read(object); reading.Known || reading.Refusal != "" {
			w.changed(holder)
		}
	}
	return retryAt
}
