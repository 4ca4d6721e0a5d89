package cri

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/daemon/internal/credentials"
)

// Sandbox is the pod that an image is pulled for, as far as there is one.
type Sandbox struct {
	// Namespace lets CRI-O choose its signature policy.
	Namespace string
	// Config may be nil.
	Config *v1alpha1.SandboxConfig
}

// imageSpec names the runtime handler, since each may unpack images for another snapshotter.
func (s Sandbox) imageSpec(image string) *runtimeapi.ImageSpec {
	spec := &runtimeapi.ImageSpec{Image: image, UserSpecifiedImage: image}
	if s.Config != nil {
		spec.RuntimeHandler = s.Config.Annotations[v1alpha1.RuntimeHandlerAnnotation]
	}
	return spec
}

// Image is what a node holds under a name. The zero value is nothing.
type Image struct {
	// ID is the runtime's own. Digest is the registry's, and is empty for an image that came from none.
	ID, Digest string
}

// Find returns the zero Image if the runtime does not have it.
func (r *Runtime) Find(ctx context.Context, key imageref.Key, sandbox Sandbox) (Image, error) {
	connection := r.current()
	if connection == nil {
		return Image{}, errNotConnected
	}
	request := &runtimeapi.ImageStatusRequest{Image: sandbox.imageSpec(key.Qualified())}
	response, err := runtimeapi.NewImageServiceClient(connection).ImageStatus(ctx, request)
	found := response.GetImage()
	return Image{ID: found.GetId(), Digest: digestOf(key, found.GetRepoDigests())}, err
}

// digestOf picks among several the one that was asked for, or else the least, so that nodes agree.
func digestOf(key imageref.Key, repoDigests []string) string {
	var digests []string
	for _, name := range repoDigests {
		if digest, found := strings.CutPrefix(name, key.Repository()+"@"); found {
			digests = append(digests, digest)
		}
	}
	switch {
	case len(digests) == 0:
		return ""
	case slices.Contains(digests, key.Tag):
		return key.Tag
	default:
		return slices.Min(digests)
	}
}

// Pull returns when the runtime has the image. An empty credential pulls anonymously.
func (r *Runtime) Pull(ctx context.Context, image string, credential credentials.Credential, sandbox Sandbox) error {
	connection := r.current()
	if connection == nil {
		return errNotConnected
	}
	request := &runtimeapi.PullImageRequest{
		Image: sandbox.imageSpec(image),
		SandboxConfig: &runtimeapi.PodSandboxConfig{
			Metadata:    &runtimeapi.PodSandboxMetadata{Namespace: sandbox.Namespace},
			Annotations: map[string]string{},
		},
	}
	if sandbox.Config != nil {
		request.SandboxConfig.Labels = sandbox.Config.Labels
		maps.Copy(request.SandboxConfig.Annotations, sandbox.Config.Annotations)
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
