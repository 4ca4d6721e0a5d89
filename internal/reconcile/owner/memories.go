package owner

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Memories holds one M per owner. The queue gives a key to one worker at a time, so an M
// needs no lock of its own. The zero value is ready to use.
type Memories[M any] struct {
	mu      sync.Mutex
	entries map[cache.ObjectName]remembered[M]
}

type remembered[M any] struct {
	uid    types.UID
	memory *M
}

// Of returns the owner's memory. A successor of the same name starts with a fresh one.
func (m *Memories[M]) Of(owner metav1.Object, fresh func() *M) *M {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := cache.MetaObjectToName(owner)
	if entry, found := m.entries[key]; found && entry.uid == owner.GetUID() {
		return entry.memory
	}
	if m.entries == nil {
		m.entries = map[cache.ObjectName]remembered[M]{}
	}
	m.entries[key] = remembered[M]{uid: owner.GetUID(), memory: fresh()}
	return m.entries[key].memory
}

// Peek returns the memory of whichever owner last had this name, or nil.
func (m *Memories[M]) Peek(key cache.ObjectName) *M {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries[key].memory
}

// Forget drops the memory of an owner that is gone.
func (m *Memories[M]) Forget(key cache.ObjectName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
