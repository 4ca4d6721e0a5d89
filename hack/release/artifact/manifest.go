package artifact

import (
	"strings"

	"sigs.k8s.io/kustomize/api/filters/imagetag"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Manifest renders a kustomization into one YAML file that runs the given image.
func Manifest(dir, image string) ([]byte, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy // as kubectl does: namespaces and CRDs first
	resources, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, err
	}
	if err := resources.ApplyFilter(imagetag.LegacyFilter{ImageTag: splitImage(image)}); err != nil {
		return nil, err
	}
	return resources.AsYaml()
}

func splitImage(image string) types.Image {
	replacement := types.Image{Name: "berth"}
	image, replacement.Digest, _ = strings.Cut(image, "@")
	replacement.NewName = image
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		replacement.NewName = image[:colon]
		replacement.NewTag = image[colon+1:]
	} else if replacement.Digest == "" {
		replacement.NewTag = "latest"
	}
	return replacement
}
