// Package ownwrites keeps a controller from planning on a cache that lacks its own writes.
//
// A Client records each write in its owner's Ledger, as an expectation of the cache. Ledger.Read returns the cached
// objects once they meet every expectation, and asks the API server if that takes too long. Latest does the same
// for the owner itself.
package ownwrites

import (
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/berth-project/berth/internal/kube/apierror"
)

// Patience is how long a Ledger waits for the cache before it asks the API server.
const Patience = 10 * time.Second

// ErrCacheBehind ends a sync whose caches do not yet hold its own writes. It is no
// failure: the key keeps its backoff and is not retried before its wake-up or an event.
var ErrCacheBehind = errors.New("the cache does not hold the last writes yet")

// Ledger records one owner's writes to one resource. It is safe for concurrent use.
type Ledger[T metav1.Object] struct {
	clock clock.PassiveClock

	mu sync.Mutex
	// pending is what the cache has yet to show, and deadline is when the ledger stops waiting for that.
	pending  map[types.UID]expectation
	deadline time.Time
	// unknownOutcomes names the objects of writes that failed, and may have been stored all the same.
	unknownOutcomes sets.Set[string]
	// mustList says that any object may differ from its cached copy.
	mustList bool
	// listed is the last list, and lookedUp the lookups since, by name.
	listed   snapshot
	lookedUp map[string]snapshot
	// cacheShowsDeleted says that the last read left out an object that the cache shows.
	cacheShowsDeleted bool
}

// NewLedger returns an empty ledger.
func NewLedger[T metav1.Object](clock clock.PassiveClock) *Ledger[T] {
	return &Ledger[T]{
		clock:           clock,
		pending:         map[types.UID]expectation{},
		unknownOutcomes: sets.New[string](),
		lookedUp:        map[string]snapshot{},
	}
}

// Doubt makes the next read ask the API server.
func (l *Ledger[T]) Doubt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mustList = true
}

// Behind reports whether the cache may still lack a write, so that the owner needs a wake-up.
func (l *Ledger[T]) Behind() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	hasOpenWrites := len(l.pending) > 0 || len(l.unknownOutcomes) > 0
	return hasOpenWrites || l.mustList || l.cacheShowsDeleted
}

// created records the outcome of a write that makes the object the owner's.
func (l *Ledger[T]) created(name string, object T, err error) {
	l.record(name, object, err, func(e *expectation) {
		e.version = object.GetResourceVersion()
		e.mustAppear = true
	})
}

// changed records the outcome of a patch.
func (l *Ledger[T]) changed(name string, object T, err error) {
	l.record(name, object, err, func(e *expectation) { e.version = object.GetResourceVersion() })
}

// deleted records the outcome of a deletion.
func (l *Ledger[T]) deleted(object T, err error) {
	l.record(object.GetName(), object, apierror.IgnoreNotFound(err), func(e *expectation) { e.deleted = true })
}

func (l *Ledger[T]) record(name string, object T, err error, update func(*expectation)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if apierror.OutcomeUnknown(err) {
		l.unknownOutcomes.Insert(name)
	}
	if err != nil {
		return
	}
	e := l.pending[object.GetUID()]
	update(&e)
	l.pending[object.GetUID()] = e
	l.extendDeadline()
}

func (l *Ledger[T]) extendDeadline() {
	l.deadline = l.clock.Now().Add(Patience)
}
