package registry

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// pusher is the user agent of this package's own requests, to which no rule applies.
const pusher = "berth-test-pusher"

// Repository holds the rules for pulls from one repository.
type Repository struct {
	mu       sync.Mutex
	password string
	released chan struct{} // nil unless held
	resolves map[string]int
	// busy answers 429 to everything.
	busy atomic.Bool
	// bandwidth is shared by all pulls; nil for no limit.
	bandwidth atomic.Pointer[rate.Limiter]
}

// Repository returns the rules of a repository, which need not exist yet.
func (r *Registry) Repository(name string) *Repository {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.repositories[name] == nil {
		r.repositories[name] = &Repository{resolves: map[string]int{}}
	}
	return r.repositories[name]
}

// Protect makes pulls need basic authentication as "user". An empty password opens the repository again.
func (r *Repository) Protect(password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.password = password
}

// Hold makes pulls hang until release is called.
func (r *Repository) Hold() (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	released := make(chan struct{})
	r.released = released
	return sync.OnceFunc(func() { close(released) })
}

// SetBusy says whether pulls get the answer 429 Too Many Requests.
func (r *Repository) SetBusy(busy bool) { r.busy.Store(busy) }

// Throttle limits all pulls together.
func (r *Repository) Throttle(bytesPerSecond int) {
	r.bandwidth.Store(rate.NewLimiter(rate.Limit(bytesPerSecond), throttleBurst))
}

const throttleBurst = 64 << 10

type throttledWriter struct {
	http.ResponseWriter
	ctx     context.Context
	limiter *rate.Limiter
}

func (w throttledWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, throttleBurst) {
		if err := w.limiter.WaitN(w.ctx, len(chunk)); err != nil {
			return 0, err
		}
	}
	return w.ResponseWriter.Write(data)
}

// Pulls counts the pulls of a tag that have begun, as containerd makes them.
func (r *Repository) Pulls(tag string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.resolves[tag]
}

var pullPath = regexp.MustCompile(`^/v2/(.+)/(?:manifests|blobs)/([^/]+)$`)

func (r *Registry) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		parts := pullPath.FindStringSubmatch(request.URL.Path)
		if parts == nil || strings.HasPrefix(request.UserAgent(), pusher) {
			next.ServeHTTP(w, request)
			return
		}
		allowed, released := r.Repository(parts[1]).admit(request, parts[2])
		if !allowed {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Repository(parts[1]).busy.Load() {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if released != nil {
			select {
			case <-released:
			case <-request.Context().Done():
			}
		}
		if limiter := r.Repository(parts[1]).bandwidth.Load(); limiter != nil {
			w = throttledWriter{w, request.Context(), limiter}
		}
		next.ServeHTTP(w, request)
	})
}

func (r *Repository) admit(request *http.Request, tag string) (allowed bool, released <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	user, password, _ := request.BasicAuth()
	allowed = r.password == "" || (user == "user" && password == r.password)
	if allowed && request.Method == http.MethodHead {
		r.resolves[tag]++
	}
	return allowed, r.released
}
