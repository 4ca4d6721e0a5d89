package pulltask

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Credentials returns the Secrets and the sandbox config that an entry's pull may use.
// An entry that no job of Berth's wrote takes those of its name, less the Secrets that belong to single tags.
func Credentials(
	image v1alpha1.ImageSpec, tag *v1alpha1.ImageTagSpec,
) ([]v1alpha1.ReferenceObject, *v1alpha1.SandboxConfig) {
	if len(tag.Claims) > 0 {
		return tag.PullSecrets, tag.SandboxConfig
	}
	return append(SharedSecrets(image), tag.PullSecrets...), cmp.Or(tag.SandboxConfig, image.SandboxConfig)
}

// SharedSecrets returns the name's Secrets that no tag lists as its own.
func SharedSecrets(image v1alpha1.ImageSpec) []v1alpha1.ReferenceObject {
	belongsToTag := func(secret v1alpha1.ReferenceObject) bool {
		return slices.ContainsFunc(image.Tags, func(tag v1alpha1.ImageTagSpec) bool {
			return slices.Contains(tag.PullSecrets, secret)
		})
	}
	return slices.DeleteFunc(slices.Clone(image.PullSecrets), belongsToTag)
}
