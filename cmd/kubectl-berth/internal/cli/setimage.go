package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/pod/podstate"
)

// allContainers is the container name that stands for all, init containers too.
const allContainers = "*"

func (s *session) setImageCommand() *cobra.Command {
	const short = "Change images; the container * means all"
	cmd := s.commandOnWorkload("image KIND/NAME CONTAINER=IMAGE...", short, s.setImage)
	cmd.Args = cobra.MinimumNArgs(2)
	cmd.ValidArgsFunction = s.completeSetImage
	return cmd
}

func (s *session) setImage(ctx context.Context, w workload, pairs []string) error {
	template, err := w.template()
	if err != nil {
		return err
	}
	images, err := imagesByPath(&template.Spec, pairs)
	if err != nil {
		return err
	}
	e := newEdit(w, "image updated")
	for path, image := range images {
		e.patch.Add(path, image)
	}
	return s.apply(ctx, w, e)
}

// imagesByPath reads CONTAINER=IMAGE pairs. Of two that name the same container, the later wins.
func imagesByPath(spec *corev1.PodSpec, pairs []string) (map[string]string, error) {
	images := map[string]string{}
	for _, pair := range pairs {
		name, image, found := strings.Cut(pair, "=")
		if !found {
			return nil, fmt.Errorf("%q is not CONTAINER=IMAGE", pair)
		}
		if _, err := imageref.Parse(image); err != nil {
			return nil, err
		}
		if name != allContainers && podstate.Container(spec, name) == nil {
			return nil, fmt.Errorf("the template has no container %q", name)
		}
		for _, path := range imagePaths(spec, name) {
			images[path] = image
		}
	}
	return images, nil
}

// imagePaths returns the paths, within a workload, of the images of the containers that a name stands for.
func imagePaths(spec *corev1.PodSpec, name string) []string {
	lists := map[string][]corev1.Container{
		"containers":     spec.Containers,
		"initContainers": spec.InitContainers,
	}
	var paths []string
	for list, containers := range lists {
		for i, container := range containers {
			if name == allContainers || container.Name == name {
				paths = append(paths, fmt.Sprintf("%s/spec/%s/%d/image", templatePath, list, i))
			}
		}
	}
	return paths
}
