// Package cri pulls images through a container runtime's CRI v1 socket.
package cri

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	probeTimeout = 5 * time.Second
	largestReply = 16 << 20
)

// WellKnownSockets are those of MicroK8s, k3s and RKE2, k0s, containerd, CRI-O and cri-dockerd: on the host, or where
// the DaemonSet mounts them. A distribution's own comes first, since Docker may have put a containerd beside it.
func WellKnownSockets() []string {
	paths := []string{"/var/snap/microk8s/common/run/containerd.sock"}
	for _, root := range []string{"/run/", "/hostvarrun/"} {
		for _, socket := range []string{
			"k3s/containerd/containerd.sock", "k0s/containerd.sock", "containerd/containerd.sock", "containerd.sock",
			"crio/crio.sock", "crio.sock", "cri-dockerd.sock", "cri-dockerd/cri-dockerd.sock",
		} {
			paths = append(paths, root+socket)
		}
	}
	return paths
}

// Runtime is a connection to the first of several sockets that answers. It is safe for concurrent use.
type Runtime struct {
	sockets []string

	mu         sync.Mutex
	connection *grpc.ClientConn
}

// New connects to nothing yet; Probe does.
func New(sockets []string) *Runtime { return &Runtime{sockets: sockets} }

// Close ends the connection.
func (r *Runtime) Close() { r.use(nil) }

func (r *Runtime) use(connection *grpc.ClientConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.connection != nil {
		_ = r.connection.Close()
	}
	r.connection = connection
}

func (r *Runtime) current() *grpc.ClientConn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.connection
}

// Probe returns the runtime's name and version, connecting afresh if it has gone. Only one goroutine may call it.
func (r *Runtime) Probe(ctx context.Context) (string, error) {
	// A runtime that is merely slow keeps its connection, and with it its pulls.
	if connection := r.current(); connection != nil {
		if version, err := probe(ctx, connection); err == nil || !Unavailable(err) {
			return version, err
		}
		r.use(nil)
	}
	return r.connect(ctx)
}

// connect keeps a connection to the first socket that answers, and returns that runtime's name and version.
func (r *Runtime) connect(ctx context.Context) (string, error) {
	var problems []string
	for _, socket := range r.sockets {
		if _, err := os.Stat(socket); errors.Is(err, os.ErrNotExist) {
			continue
		}
		connection, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestReply)))
		if err != nil {
			return "", err
		}
		version, err := probe(ctx, connection)
		if err == nil {
			r.use(connection)
			return version, nil
		}
		_ = connection.Close()
		cause := status.Convert(err).Message()
		problems = append(problems, fmt.Sprintf("%s does not answer CRI v1: %s", socket, cause))
	}
	if len(problems) == 0 {
		return "", fmt.Errorf("there is no runtime socket at %s", strings.Join(r.sockets, ", "))
	}
	return "", errors.New(strings.Join(problems, "; "))
}

func probe(ctx context.Context, connection *grpc.ClientConn) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	version, err := runtimeapi.NewRuntimeServiceClient(connection).Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		return "", err
	}
	_, err = runtimeapi.NewImageServiceClient(connection).ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	if err != nil {
		return "", err
	}
	return version.GetRuntimeName() + " " + version.GetRuntimeVersion(), nil
}
