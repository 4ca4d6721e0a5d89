// Package registry is the test cluster's image registry. Its images all run one program.
package registry

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/berth-project/berth/hack/release/artifact"
)

// Registry serves images over plain HTTP on loopback.
type Registry struct {
	// Host is the registry part of its images' names.
	Host string

	server *http.Server
	base   v1.Image

	mu           sync.Mutex
	digests      map[string]string
	repositories map[string]*Repository
}

// Start serves a registry whose images run the static program at path.
func Start(ctx context.Context, path string) (*Registry, error) {
	base, err := artifact.Image(runtime.GOARCH, map[string]string{"web": path}, v1.Config{})
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	r := &Registry{
		Host:         "localhost:" + port,
		base:         base,
		digests:      map[string]string{},
		repositories: map[string]*Repository{},
	}
	r.server = &http.Server{
		Handler:           r.guard(registry.New(registry.Logger(log.New(io.Discard, "", 0)))),
		ReadHeaderTimeout: 10 * time.Second,
	}
	go func() { _ = r.server.Serve(listener) }()
	return r, nil
}

// Stop closes the registry.
func (r *Registry) Stop() { _ = r.server.Close() }

// Image returns the full name of repository:tag, whether or not it exists.
func (r *Registry) Image(repositoryAndTag string) string { return r.Host + "/" + repositoryAndTag }

// Push stores a web server that answers with version, and returns its full name.
// The same version is the same content.
func (r *Registry) Push(ctx context.Context, repositoryAndTag, version string) (string, error) {
	return r.push(ctx, repositoryAndTag, r.base, webConfig(version))
}

// PushLarge stores a web server with a layer of so many random bytes, and returns its full name.
func (r *Registry) PushLarge(ctx context.Context, repositoryAndTag string, size int64) (string, error) {
	layer, err := random.Layer(size, types.OCILayer)
	if err != nil {
		return "", err
	}
	image, err := mutate.AppendLayers(r.base, layer)
	if err != nil {
		return "", err
	}
	return r.push(ctx, repositoryAndTag, image, webConfig(repositoryAndTag))
}

func webConfig(version string) v1.Config {
	return v1.Config{Entrypoint: []string{"/web"}, Env: []string{"VERSION=" + version, "PORT=8080"}}
}

// PushPause stores the image of pod sandboxes.
func (r *Registry) PushPause(ctx context.Context) (string, error) {
	return r.push(ctx, "pause:1", r.base, v1.Config{Entrypoint: []string{"/web", "pause"}})
}

func (r *Registry) push(ctx context.Context, repositoryAndTag string, base v1.Image, config v1.Config) (string, error) {
	image, err := mutate.Config(base, config)
	if err != nil {
		return "", err
	}
	return r.PushImage(ctx, repositoryAndTag, image)
}

// PushImage stores any image, and returns its full name.
func (r *Registry) PushImage(ctx context.Context, repositoryAndTag string, image v1.Image) (string, error) {
	tag, err := name.NewTag(r.Image(repositoryAndTag))
	if err != nil {
		return "", err
	}
	if err := remote.Write(tag, image, remote.WithContext(ctx), remote.WithUserAgent(pusher)); err != nil {
		return "", fmt.Errorf("pushing %s: %w", tag, err)
	}
	digest, err := image.Digest()
	if err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.digests[tag.Name()] = digest.String()
	r.digests[tag.Context().Digest(digest.String()).Name()] = digest.String()
	return r.Image(repositoryAndTag), nil
}

// Digest returns what an image's name resolves to, or "" if it does not exist.
// Like the test node's containerd, it serves docker.io from this registry.
func (r *Registry) Digest(image string) string {
	ref, err := name.ParseReference(image)
	if err != nil {
		return ""
	}
	key := ref.Name()
	if ref.Context().RegistryStr() == name.DefaultRegistry {
		key = r.Host + key[len(name.DefaultRegistry):]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.digests[key]
}
