package daemon

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// pulledID is the fake runtime's ID for every image that it pulls.
const pulledID = "sha256:pulled"

// registry answers a pull. An error is the runtime's to the daemon.
type registry func(context.Context, *runtimeapi.PullImageRequest) error

func servesAll(context.Context, *runtimeapi.PullImageRequest) error { return nil }

func neverAnswers(ctx context.Context, _ *runtimeapi.PullImageRequest) error {
	<-ctx.Done()
	return ctx.Err()
}

func failsWith(code codes.Code, message string) registry {
	return func(context.Context, *runtimeapi.PullImageRequest) error { return status.Error(code, message) }
}

// inTurn has each registry answer one pull, and the last one all further pulls.
func inTurn(registries ...registry) registry {
	var mu sync.Mutex
	return func(ctx context.Context, request *runtimeapi.PullImageRequest) error {
		mu.Lock()
		current := registries[0]
		if len(registries) > 1 {
			registries = registries[1:]
		}
		mu.Unlock()
		return current(ctx, request)
	}
}

// fakeRuntime is a CRI server on a socket of the test's own.
type fakeRuntime struct {
	runtimeapi.UnimplementedImageServiceServer
	runtimeapi.UnimplementedRuntimeServiceServer

	socket    string
	server    *grpc.Server
	allExited atomic.Bool

	// These are set before the daemon starts.
	registry registry
	// digests name the images that earlier pulls left on the node.
	digests []string
	// containers maps the IDs of running containers to their pods' UIDs.
	containers   map[string]string
	execExitCode int32

	mu     sync.Mutex
	images map[string]string
	// failedProbes counts down: so many probes find the runtime down.
	failedProbes int
	// failedStops counts down likewise.
	failedStops int
	pulls       []*runtimeapi.PullImageRequest
	// containerCalls has entries such as "exec c1 sync" and "stop c1".
	containerCalls []string
	stopTimeout    int64
}

func newFakeRuntime(t *testing.T) *fakeRuntime {
	// The path of a socket is limited to about 100 bytes, and t.TempDir has the test's name in it.
	dir, err := os.MkdirTemp("", "cri")
	if err != nil {
		t.Fatal(err)
	}
	r := &fakeRuntime{
		socket:   filepath.Join(dir, "cri.sock"),
		server:   grpc.NewServer(),
		registry: servesAll,
		images:   map[string]string{},
	}
	runtimeapi.RegisterImageServiceServer(r.server, r)
	runtimeapi.RegisterRuntimeServiceServer(r.server, r)
	t.Cleanup(func() {
		r.server.Stop()
		os.RemoveAll(dir)
	})
	return r
}

func (r *fakeRuntime) listen(t *testing.T) {
	listener, err := net.Listen("unix", r.socket)
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = r.server.Serve(listener) }() // it ends with the test
}

func (r *fakeRuntime) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *fakeRuntime) pullRequests() (requests []*runtimeapi.PullImageRequest) {
	r.locked(func() { requests = slices.Clone(r.pulls) })
	return requests
}

func (r *fakeRuntime) calls() (calls []string) {
	r.locked(func() { calls = slices.Clone(r.containerCalls) })
	return calls
}

func (r *fakeRuntime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failedProbes > 0 {
		r.failedProbes--
		return nil, status.Error(codes.Unknown, "starting")
	}
	return &runtimeapi.VersionResponse{RuntimeName: "fake", RuntimeVersion: "1.0"}, nil
}

func (r *fakeRuntime) ImageFsInfo(
	context.Context, *runtimeapi.ImageFsInfoRequest,
) (*runtimeapi.ImageFsInfoResponse, error) {
	return &runtimeapi.ImageFsInfoResponse{}, nil
}

func (r *fakeRuntime) ImageStatus(
	_ context.Context, request *runtimeapi.ImageStatusRequest,
) (*runtimeapi.ImageStatusResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	id, found := r.images[request.GetImage().GetImage()]
	if !found {
		return &runtimeapi.ImageStatusResponse{}, nil
	}
	return &runtimeapi.ImageStatusResponse{Image: &runtimeapi.Image{Id: id}}, nil
}

func (r *fakeRuntime) ListImages(
	context.Context, *runtimeapi.ListImagesRequest,
) (*runtimeapi.ListImagesResponse, error) {
	return &runtimeapi.ListImagesResponse{Images: []*runtimeapi.Image{{RepoDigests: r.digests}}}, nil
}

func (r *fakeRuntime) PullImage(
	ctx context.Context, request *runtimeapi.PullImageRequest,
) (*runtimeapi.PullImageResponse, error) {
	r.locked(func() { r.pulls = append(r.pulls, request) })
	if err := r.registry(ctx, request); err != nil {
		return nil, err
	}
	r.locked(func() { r.images[request.GetImage().GetImage()] = pulledID })
	return &runtimeapi.PullImageResponse{}, nil
}

func (r *fakeRuntime) ContainerStatus(
	_ context.Context, request *runtimeapi.ContainerStatusRequest,
) (*runtimeapi.ContainerStatusResponse, error) {
	r.locked(func() { r.containerCalls = append(r.containerCalls, "status "+request.GetContainerId()) })
	pod, found := r.containers[request.GetContainerId()]
	if !found {
		return nil, status.Error(codes.NotFound, "no such container")
	}
	state := runtimeapi.ContainerState_CONTAINER_RUNNING
	if r.allExited.Load() {
		state = runtimeapi.ContainerState_CONTAINER_EXITED
	}
	return &runtimeapi.ContainerStatusResponse{Status: &runtimeapi.ContainerStatus{
		State:  state,
		Labels: map[string]string{"io.kubernetes.pod.uid": pod},
	}}, nil
}

func (r *fakeRuntime) ExecSync(
	_ context.Context, request *runtimeapi.ExecSyncRequest,
) (*runtimeapi.ExecSyncResponse, error) {
	call := "exec " + request.GetContainerId() + " " + strings.Join(request.GetCmd(), " ")
	r.locked(func() { r.containerCalls = append(r.containerCalls, call) })
	return &runtimeapi.ExecSyncResponse{ExitCode: r.execExitCode}, nil
}

func (r *fakeRuntime) StopContainer(
	_ context.Context, request *runtimeapi.StopContainerRequest,
) (*runtimeapi.StopContainerResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.containerCalls = append(r.containerCalls, "stop "+request.GetContainerId())
	r.stopTimeout = request.GetTimeout()
	if r.failedStops > 0 {
		r.failedStops--
		return nil, status.Error(codes.Unknown, "busy")
	}
	return &runtimeapi.StopContainerResponse{}, nil
}
