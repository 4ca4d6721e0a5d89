package simnode

import (
	"context"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/internal/image/imageref"
)

// Runtime is the image side of a container runtime, for a daemon to talk to.
type Runtime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	runtimeapi.UnimplementedImageServiceServer

	// Resolve returns an image's digest, or "" if it does not exist.
	Resolve func(image string) string
	// Pulling, if set, is called for each pull, which it may delay or fail.
	Pulling func(context.Context, *runtimeapi.PullImageRequest) error

	images sync.Map
}

// Serve listens on a socket until stop is called.
func (r *Runtime) Serve(socket string) (stop func(), err error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(server, r)
	runtimeapi.RegisterImageServiceServer(server, r)
	go func() { _ = server.Serve(listener) }()
	return server.Stop, nil
}

// Load puts an image on the node, as a kubelet would have for a pod that runs it.
func (r *Runtime) Load(image string) { r.images.Store(qualified(image), r.Resolve(image)) }

// Has reports whether the image has been pulled.
func (r *Runtime) Has(image string) bool {
	_, found := r.images.Load(qualified(image))
	return found
}

// Version implements CRI.
func (r *Runtime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: "simulated", RuntimeVersion: "1"}, nil
}

// ImageFsInfo implements CRI.
func (r *Runtime) ImageFsInfo(
	context.Context, *runtimeapi.ImageFsInfoRequest,
) (*runtimeapi.ImageFsInfoResponse, error) {
	return &runtimeapi.ImageFsInfoResponse{}, nil
}

// ImageStatus implements CRI.
func (r *Runtime) ImageStatus(
	_ context.Context, request *runtimeapi.ImageStatusRequest,
) (*runtimeapi.ImageStatusResponse, error) {
	if digest, found := r.images.Load(qualified(request.GetImage().GetImage())); found {
		key, err := imageref.Parse(request.GetImage().GetImage())
		key.Tag = digest.(string)
		image := &runtimeapi.Image{Id: key.Tag, RepoDigests: []string{key.Qualified()}}
		return &runtimeapi.ImageStatusResponse{Image: image}, err
	}
	return &runtimeapi.ImageStatusResponse{}, nil
}

// ListImages implements CRI.
func (r *Runtime) ListImages(context.Context, *runtimeapi.ListImagesRequest) (*runtimeapi.ListImagesResponse, error) {
	response := &runtimeapi.ListImagesResponse{}
	for image, digest := range r.images.Range {
		key, err := imageref.Parse(image.(string))
		if err != nil {
			return nil, err
		}
		key.Tag = digest.(string)
		response.Images = append(response.Images, &runtimeapi.Image{
			Id:          key.Tag,
			RepoDigests: []string{key.Qualified()},
		})
	}
	return response, nil
}

// qualified gives all spellings of an image one name, as containerd does.
func qualified(image string) string {
	key, err := imageref.Parse(image)
	if err != nil {
		return image
	}
	return key.Qualified()
}

// PullImage implements CRI.
func (r *Runtime) PullImage(
	ctx context.Context, request *runtimeapi.PullImageRequest,
) (*runtimeapi.PullImageResponse, error) {
	if r.Pulling != nil {
		if err := r.Pulling(ctx, request); err != nil {
			return nil, err
		}
	}
	image := request.GetImage().GetImage()
	digest := r.Resolve(image)
	if digest == "" {
		return nil, status.Errorf(codes.NotFound, "failed to resolve %s: not found", image)
	}
	r.images.Store(qualified(image), digest)
	return &runtimeapi.PullImageResponse{ImageRef: digest}, nil
}
