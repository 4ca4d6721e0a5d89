package podtemplate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// TokenVolumePrefix starts the name of the volume that admission adds for the service account's token.
const TokenVolumePrefix = "kube-api-access-"

// ReadsKey reports whether a variable takes its value from one of these labels or annotations.
func ReadsKey(env corev1.EnvVar, labels, annotations map[string]*string) bool {
	if env.ValueFrom == nil || env.ValueFrom.FieldRef == nil {
		return false
	}
	// The path has the form metadata.labels['key'].
	source, key, _ := strings.Cut(strings.TrimSuffix(env.ValueFrom.FieldRef.FieldPath, "']"), "['")
	var found bool
	switch source {
	case "metadata.labels":
		_, found = labels[key]
	case "metadata.annotations":
		_, found = annotations[key]
	}
	return found
}

// ConfigurationReadOnce returns the first field through which a run-once init container reads
// a ConfigMap or a Secret, or "". Only a new pod runs that container again.
func ConfigurationReadOnce(spec *corev1.PodSpec) string {
	for i := range spec.InitContainers {
		container := &spec.InitContainers[i]
		if podstate.IsSidecar(container) {
			continue
		}
		if field := configurationField(container, spec.Volumes); field != "" {
			return fmt.Sprintf("spec.initContainers[%d].%s", i, field)
		}
	}
	return ""
}

func configurationField(container *corev1.Container, volumes []corev1.Volume) string {
	if len(container.EnvFrom) > 0 {
		return "envFrom[0]"
	}
	for i, env := range container.Env {
		if from := env.ValueFrom; from != nil && (from.ConfigMapKeyRef != nil || from.SecretKeyRef != nil) {
			return fmt.Sprintf("env[%d]", i)
		}
	}
	for i, mount := range container.VolumeMounts {
		mounted := func(volume corev1.Volume) bool { return volume.Name == mount.Name && holdsConfiguration(volume) }
		if slices.ContainsFunc(volumes, mounted) {
			return fmt.Sprintf("volumeMounts[%d]", i)
		}
	}
	return ""
}

func holdsConfiguration(volume corev1.Volume) bool {
	// The token's volume projects the cluster's CA from a ConfigMap, which is not the workload's configuration.
	if volume.Projected == nil || strings.HasPrefix(volume.Name, TokenVolumePrefix) {
		// An inline CSI volume is how external secret stores are mounted.
		return volume.ConfigMap != nil || volume.Secret != nil || volume.CSI != nil
	}
	return slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
		return source.ConfigMap != nil || source.Secret != nil
	})
}
