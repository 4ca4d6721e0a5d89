package sim

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// informer is a cache that the timeline feeds. It has the methods that the controllers call.
type informer struct {
	cache.SharedIndexInformer
	world     *world
	ctx       context.Context
	table     *table
	selects   func(object) bool
	indexer   orderedIndexer
	handlers  []cache.ResourceEventHandler
	transform cache.TransformFunc

	pending    []watchEvent
	delivering bool
	// Until lagsUntil, each event is late by lag. While it is cut off, events are lost.
	lag       time.Duration
	lagsUntil time.Time
	cutOff    bool
	// lostSince is the first version that was lost.
	lostSince int64
}

type watchEvent struct {
	object  object
	gone    bool
	version int64
	due     time.Time
}

// newInformer returns a synced informer, which the store feeds until ctx ends.
func (p *process) newInformer(
	ctx context.Context, example runtime.Object, namespace string, options metav1.ListOptions,
) cache.SharedIndexInformer {
	i := &informer{
		world:   p.world,
		ctx:     ctx,
		table:   p.world.store.tableOf(example),
		indexer: orderedIndexer{cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, cache.Indexers{})},
		selects: selection(namespace, options),
	}
	stopped := func(old *informer) bool { return old.ctx.Err() != nil }
	i.table.informers = append(slices.DeleteFunc(i.table.informers, stopped), i)
	i.relist()
	return i
}

// selection returns the test of whether a watch includes an object, which may be nil.
func selection(namespace string, options metav1.ListOptions) func(object) bool {
	byLabel, err := labels.Parse(options.LabelSelector)
	if err != nil {
		panic(err)
	}
	byField := fields.ParseSelectorOrDie(options.FieldSelector)
	return func(o object) bool {
		if o == nil || (namespace != "" && o.GetNamespace() != namespace) {
			return false
		}
		matchesFields := byField.Empty() || byField.Matches(fields.Set{"metadata.name": o.GetName()})
		return matchesFields && byLabel.Matches(labels.Set(o.GetLabels()))
	}
}

func (i *informer) GetIndexer() cache.Indexer                 { return i.indexer }
func (i *informer) GetStore() cache.Store                     { return i.indexer }
func (i *informer) AddIndexers(indexers cache.Indexers) error { return i.indexer.AddIndexers(indexers) }
func (i *informer) HasSynced() bool                           { return true }

func (i *informer) SetTransform(transform cache.TransformFunc) error {
	i.transform = transform
	i.relist()
	return nil
}

// cached returns what the cache keeps of a stored object. A transform may change what it is given.
func (i *informer) cached(stored object) any {
	if i.transform == nil {
		return stored
	}
	transformed, err := i.transform(stored.DeepCopyObject())
	i.world.judge(err)
	return transformed
}

func (i *informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.handlers = append(i.handlers, handler)
	initial := i.indexer.List()
	i.world.after(0, func() {
		for _, o := range initial {
			handler.OnAdd(o, true)
		}
	})
	return nil, nil
}

func (i *informer) AddEventHandlerWithOptions(
	handler cache.ResourceEventHandler, _ cache.HandlerOptions,
) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}

// holdsUpTo returns the version up to which the cache has every change.
func (i *informer) holdsUpTo() int64 {
	switch {
	case i.cutOff:
		return i.lostSince - 1
	case len(i.pending) > 0:
		return i.pending[0].version - 1
	default:
		return i.world.store.version
	}
}

func (i *informer) changed(before, after object) {
	w := i.world
	concerned := i.selects(before) || i.selects(after)
	if i.ctx.Err() != nil || i.cutOff || !concerned {
		return
	}
	event := watchEvent{object: after, version: w.store.version, due: w.now.Add(w.upTo(4 * time.Millisecond))}
	if !i.selects(after) {
		event.object = before.DeepCopyObject().(object)
		event.gone = true
		event.object.SetResourceVersion(strconv.FormatInt(event.version, 10))
	}
	if w.now.Before(i.lagsUntil) {
		event.due = event.due.Add(i.lag)
	}
	i.pending = append(i.pending, event)
	i.deliverNext()
}

func (i *informer) deliverNext() {
	if i.delivering || len(i.pending) == 0 {
		return
	}
	i.delivering = true
	// A backlog takes time too, so that syncs see the states within it.
	i.world.after(max(i.pending[0].due.Sub(i.world.now), i.world.upTo(time.Millisecond)), func() {
		i.delivering = false
		if len(i.pending) > 0 && i.ctx.Err() == nil {
			event := i.pending[0]
			i.pending = i.pending[1:]
			i.deliver(event)
			i.deliverNext()
		}
	})
}

func (i *informer) deliver(event watchEvent) {
	i.world.tracef("cache of %s reaches %d", i.table.name, event.version)
	old, known, _ := i.indexer.Get(event.object)
	next := i.cached(event.object)
	if event.gone {
		_ = i.indexer.Delete(next)
	} else {
		_ = i.indexer.Update(next)
	}
	for _, handler := range i.handlers {
		switch {
		case event.gone:
			handler.OnDelete(next)
		case known:
			handler.OnUpdate(old, next)
		default:
			handler.OnAdd(next, false)
		}
	}
}

// cut loses all events for a time, and then lists afresh.
func (i *informer) cut(duration time.Duration) {
	i.lostSince = i.holdsUpTo() + 1
	i.pending = nil
	i.cutOff = true
	i.world.after(duration, func() {
		if i.cutOff && i.ctx.Err() == nil {
			i.world.tracef("cache of %s is listed afresh", i.table.name)
			i.relist()
		}
	})
}

func (i *informer) relist() {
	earlier := i.indexer.List()
	var listed []any
	for _, o := range i.table.objects {
		if i.selects(o) {
			listed = append(listed, i.cached(o))
		}
	}
	_ = i.indexer.Replace(listed, strconv.FormatInt(i.world.store.version, 10))
	i.cutOff = false
	for _, handler := range i.handlers {
		i.announceList(handler, earlier, listed)
	}
}

// announceList tells a handler how a fresh list differs from what the cache held earlier.
func (i *informer) announceList(handler cache.ResourceEventHandler, earlier, listed []any) {
	keyOf := func(o any) string { return cache.MetaObjectToName(o.(object)).String() }
	before := map[string]any{}
	for _, o := range earlier {
		before[keyOf(o)] = o
	}
	for _, o := range listed {
		if old, known := before[keyOf(o)]; known {
			handler.OnUpdate(old, o)
		} else {
			handler.OnAdd(o, false)
		}
	}
	for _, o := range earlier {
		if _, exists, _ := i.indexer.Get(o); !exists {
			handler.OnDelete(cache.DeletedFinalStateUnknown{Key: keyOf(o), Obj: o})
		}
	}
}

// orderedIndexer hides the order of Go's maps.
type orderedIndexer struct{ cache.Indexer }

func (o orderedIndexer) List() []any { return byName(o.Indexer.List()) }

func (o orderedIndexer) ByIndex(index, value string) ([]any, error) {
	items, err := o.Indexer.ByIndex(index, value)
	return byName(items), err
}

func byName(items []any) []any {
	slices.SortFunc(items, func(a, b any) int { return cmp.Compare(a.(object).GetName(), b.(object).GetName()) })
	return items
}
