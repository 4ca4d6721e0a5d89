package cri

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/credentials"
)

// ImageID returns the runtime's ID for an image, or "" if it does not have it.
func (r *Runtime) ImageID(ctx context.Context, image string) (string, error) {
	connection := r.current()
	if connection == nil {
		return "", errNotConnected
	}
	request := &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: image}}
	response, err := runtimeapi.NewImageServiceClient(connection).ImageStatus(ctx, request)
	return response.GetImage().GetId(), err
}

// Pull returns when the runtime has the image. An empty credential pulls anonymously.
func (r *Runtime) Pull(
	ctx context.Context, image string, credential credentials.Credential, sandbox *v1alpha1.SandboxConfig,
) error {
	connection := r.current()
	if connection == nil {
		return errNotConnected
	}
	request := &runtimeapi.PullImageRequest{
		Image:         &runtimeapi.ImageSpec{Image: image, UserSpecifiedImage: image},
		SandboxConfig: &runtimeapi.PodSandboxConfig{Annotations: map[string]string{}},
	}
	if sandbox != nil {
		request.SandboxConfig.Labels = sandbox.Labels
		maps.Copy(request.SandboxConfig.Annotations, sandbox.Annotations)
	}
	request.SandboxConfig.Annotations["apps.kruise.io/pulling-image-by"] = "kruise-daemon"
	if credential != (credentials.Credential{}) {
		request.Auth = &runtimeapi.AuthConfig{Username: credential.Username, Password: credential.Password}
	}
	_, err := runtimeapi.NewImageServiceClient(connection).PullImage(ctx, request)
	return err
}

// ImagesFrom returns, by digest, the node's images that came from a repository such as docker.io/library/nginx.
// Those that containers use come first, since the registry is least likely to have deleted them.
func (r *Runtime) ImagesFrom(ctx context.Context, repository string) ([]string, error) {
	connection := r.current()
	if connection == nil {
		return nil, errNotConnected
	}
	images, err := runtimeapi.NewImageServiceClient(connection).ListImages(ctx, &runtimeapi.ListImagesRequest{})
	if err != nil {
		return nil, err
	}
	// Without the containers, only the order is worse.
	runtimeService := runtimeapi.NewRuntimeServiceClient(connection)
	containers, _ := runtimeService.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	inUse := sets.New[string]()
	for _, container := range containers.GetContainers() {
		inUse.Insert(container.GetImageRef(), container.GetImageId())
	}

	var used, unused []string
	for _, image := range images.GetImages() {
		for _, name := range image.GetRepoDigests() {
			if !strings.HasPrefix(name, repository+"@") {
				continue
			}
			if inUse.HasAny(image.GetId(), name) {
				used = append(used, name)
			} else {
				unused = append(unused, name)
			}
		}
	}
	return slices.Concat(used, unused), nil
}
