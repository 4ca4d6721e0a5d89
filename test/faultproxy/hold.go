package faultproxy

import (
	"net/http"
	"regexp"
	"sync"
)

// Write is a kind of write in the words of RBAC and the audit log, such as a patch of pods/status.
type Write struct {
	Verb, Resource string
}

var verbs = map[string]string{
	http.MethodPost:   "create",
	http.MethodPut:    "update",
	http.MethodPatch:  "patch",
	http.MethodDelete: "delete",
}

// Hold keeps the answer to one stored write from its sender. Other writes go on.
type Hold struct {
	choose  func(Write) bool
	resumed chan struct{}

	mu sync.Mutex
	// holding is set once a write has been chosen, and over by Resume.
	holding, over bool
}

// HoldAfter shows choose the stored writes in a namespace, one at a time, and holds the first that it accepts.
func (p *Proxy) HoldAfter(namespace string, choose func(Write) bool) *Hold {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds[namespace] = &Hold{choose: choose, resumed: make(chan struct{})}
	return p.holds[namespace]
}

// Reached reports whether a write has been chosen.
func (h *Hold) Reached() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.holding
}

// Resume lets the answer go, and chooses no further write. Call it once.
func (h *Hold) Resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.over = true
	close(h.resumed)
}

// offer makes the write the held one, if there is none yet and choose accepts it.
func (h *Hold) offer(write Write) (held bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.holding || h.over {
		return false
	}
	h.holding = h.choose(write)
	return h.holding
}

// namespacedPath captures the namespace, the resource, and the subresource with its slash.
var namespacedPath = regexp.MustCompile(`/namespaces/([^/]+)/([^/]+)(?:/[^/]+(/[^/]+)?)?$`)

func (p *Proxy) waitIfHeld(r *http.Request) {
	parts := namespacedPath.FindStringSubmatch(r.URL.Path)
	if parts == nil {
		return
	}
	p.mu.Lock()
	hold := p.holds[parts[1]]
	p.mu.Unlock()
	if hold == nil {
		return
	}
	held := hold.offer(Write{Verb: verbs[r.Method], Resource: parts[2] + parts[3]})
	if !held {
		return
	}
	select {
	case <-hold.resumed:
	case <-r.Context().Done():
	}
}
