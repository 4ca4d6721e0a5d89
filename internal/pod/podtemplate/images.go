package podtemplate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// ImageUsers returns all that makes a kubelet pull for a pod: its init containers, its containers and, each in the
// form of a container named NAME.volume, its image volumes.
func ImageUsers(spec *corev1.PodSpec) (users []*corev1.Container) {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			users = append(users, &list[i])
		}
	}
	for _, volume := range spec.Volumes {
		if source := volume.Image; source != nil {
			users = append(users, &corev1.Container{
				Name:            volume.Name + ".volume",
				Image:           source.Reference,
				ImagePullPolicy: cmp.Or(source.PullPolicy, pullPolicyForTag(source.Reference)),
			})
		}
	}
	return slices.DeleteFunc(users, func(user *corev1.Container) bool { return user.Image == "" })
}
