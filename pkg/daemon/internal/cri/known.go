package cri

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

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
	containers, _ := runtimeapi.NewRuntimeServiceClient(connection).ListContainers(ctx, &runtimeapi.ListContainersRequest{})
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
