// Package faultproxy stands between Berth's binaries and a test cluster's API server, on
// loopback, and breaks their writes and watches on request.
package faultproxy

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/berth-project/berth/test/cluster"
)

// Proxy passes everything on until told otherwise.
type Proxy struct {
	// Kubeconfig leads through the proxy.
	Kubeconfig string
	// Writes counts those that arrived, and Expired the watches that were answered with 410 Gone.
	Writes, Expired atomic.Int32

	server  *httptest.Server
	forward *httputil.ReverseProxy
	// flowing is held to delay watch events.
	flowing sync.RWMutex

	mu         sync.Mutex
	watches    context.Context
	cutWatches context.CancelFunc
	expiring   bool
	// afterWrite runs with writing held, which passes on one write at a time.
	afterWrite func()
	writing    sync.Mutex
	// sprung counts the calls of afterWrite.
	sprung atomic.Int32
	// holds are by namespace.
	holds map[string]*Hold
}

// Start serves a user's way to one of the cluster's API servers.
func Start(c *cluster.Cluster, user cluster.User, upstream string) (*Proxy, error) {
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	if err != nil {
		return nil, err
	}
	certificate, err := tls.LoadX509KeyPair(filepath.Join(c.Dir, "server.crt"), filepath.Join(c.Dir, "server.key"))
	if err != nil {
		return nil, err
	}
	silent := log.New(io.Discard, "", 0)
	p := &Proxy{forward: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: upstream}) },
		Transport: transport,
		ErrorLog:  silent,
	}}
	p.holds = map[string]*Hold{}
	p.watches, p.cutWatches = context.WithCancel(context.Background())
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2 = true
	p.server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	p.server.Config.ErrorLog = silent
	p.server.StartTLS()
	address := p.server.Listener.Addr().String()
	p.Kubeconfig = filepath.Join(c.Dir, address+".kubeconfig")
	return p, c.WriteKubeconfig(p.Kubeconfig, user, address)
}

// Stop closes all connections.
func (p *Proxy) Stop() {
	p.server.CloseClientConnections()
	p.server.Close()
}

// AtNextWrite calls do once, when the next write is stored and before its sender or any
// later write gets further. The others that wait meanwhile are lost.
func (p *Proxy) AtNextWrite(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.afterWrite = do
}

// DelayWatches holds back all events until resume is called.
func (p *Proxy) DelayWatches() (resume func()) {
	p.flowing.Lock()
	return sync.OnceFunc(p.flowing.Unlock)
}

// CutWatches breaks the open watches. With expire, none can be resumed until the next cut.
func (p *Proxy) CutWatches(expire bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutWatches()
	p.watches, p.cutWatches = context.WithCancel(context.Background())
	p.expiring = expire
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	switch query := r.URL.Query(); {
	case query.Get("watch") == "true":
		p.watch(w, r, !query.Has("sendInitialEvents"))
	case changesWorkloads(r):
		p.write(w, r)
	default:
		p.forward.ServeHTTP(w, r)
	}
}

// changesWorkloads tells the writes that count from reads, dry runs, events, leases and access reviews.
func changesWorkloads(r *http.Request) bool {
	if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") {
		return false
	}
	path := r.URL.Path
	housekeeping := strings.Contains(path, "/events") || strings.Contains(path, "/leases")
	return !housekeeping && !strings.HasSuffix(path, "reviews")
}

func (p *Proxy) write(w http.ResponseWriter, r *http.Request) {
	p.Writes.Add(1)
	answer := p.store(r)
	if answer.Code < http.StatusMultipleChoices {
		p.waitIfHeld(r)
	}
	w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// store passes a write on when it is its turn, and returns the API server's answer.
func (p *Proxy) store(r *http.Request) *httptest.ResponseRecorder {
	trap := func() func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.afterWrite
	}
	sprung := p.sprung.Load()
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.sprung.Load() != sprung {
		panic(http.ErrAbortHandler)
	}
	answer := httptest.NewRecorder()
	p.forward.ServeHTTP(answer, r)
	if do := trap(); do != nil && answer.Code < http.StatusMultipleChoices {
		p.AtNextWrite(nil)
		do()
		p.sprung.Add(1)
	}
	return answer
}

func (p *Proxy) watch(w http.ResponseWriter, r *http.Request, resumed bool) {
	p.mu.Lock()
	watches, expiring := p.watches, p.expiring
	p.mu.Unlock()
	if expiring && resumed {
		p.Expired.Add(1)
		status := apierrors.NewResourceExpired("too old resource version").Status()
		status.Kind = "Status"
		status.APIVersion = "v1"
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusGone)
		_ = json.NewEncoder(w).Encode(status)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(watches, cancel)()
	// After a reset stream a client lists afresh. Only after a plain end does it try to resume.
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.expiring {
			_ = recover()
		}
	}()
	p.forward.ServeHTTP(valve{w, p, watches}, r.WithContext(ctx))
}

// valve is a watch's way to its client.
type valve struct {
	http.ResponseWriter
	proxy *Proxy
	open  context.Context
}

func (v valve) Unwrap() http.ResponseWriter { return v.ResponseWriter }

func (v valve) Write(data []byte) (int, error) {
	v.proxy.flowing.RLock()
	defer v.proxy.flowing.RUnlock()
	if err := v.open.Err(); err != nil {
		return 0, err
	}
	return v.ResponseWriter.Write(data)
}
