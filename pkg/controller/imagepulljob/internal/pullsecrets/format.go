package pullsecrets

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
)

// A copy's annotations, shared with OpenKruise.
const (
	sourceAnnotation     = "imagepulljobs.kruise.io/source-key"
	referencesAnnotation = "imagepulljobs.kruise.io/references"
	modeAnnotation       = "imagepulljobs.kruise.io/mode"
	sharedMode           = "batch"
)

var dataKeys = map[corev1.SecretType]string{
	corev1.SecretTypeDockerConfigJson: corev1.DockerConfigJsonKey,
	corev1.SecretTypeDockercfg:        corev1.DockerConfigKey,
}

// IsDockerConfig reports whether a Secret is of a type that holds registry credentials.
func IsDockerConfig(secret *corev1.Secret) bool { return dataKeys[secret.Type] != "" }

// DockerData returns a Secret's Docker config and none of its other data.
func DockerData(secret *corev1.Secret) map[string][]byte {
	if key := dataKeys[secret.Type]; key != "" {
		return map[string][]byte{key: secret.Data[key]}
	}
	return nil
}

// copyName is the same for every job that names the source.
func copyName(source cache.ObjectName) string {
	return apiobject.JoinName(source.Name, fmt.Sprintf("%.8x", sha256.Sum256([]byte(source.String()))))
}

// findCopy goes by annotation, because OpenKruise names its copies at random and may have made several.
func findCopy(secrets []corev1.Secret, source *corev1.Secret, job cache.ObjectName) (found *corev1.Secret) {
	for i := range secrets {
		candidate := &secrets[i]
		if candidate.Annotations[sourceAnnotation] != cache.MetaObjectToName(source).String() {
			continue
		}
		if slices.Contains(references(candidate), job.String()) {
			return candidate
		}
		if found == nil {
			found = candidate
		}
	}
	return found
}

// copyOf returns the copy as it should be stored, with job among its references. stored may be nil.
func copyOf(source, stored *corev1.Secret, job cache.ObjectName) *corev1.Secret {
	key := cache.MetaObjectToName(source)
	wanted := &corev1.Secret{Type: source.Type, Data: DockerData(source)}
	wanted.Name = copyName(key)
	if stored != nil {
		wanted.ObjectMeta = *stored.ObjectMeta.DeepCopy()
	}
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, sourceAnnotation, key.String())
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, modeAnnotation, sharedMode)
	setReferences(wanted, append(references(wanted), job.String()))
	return wanted
}

// references returns the jobs that use a copy, each as namespace/name.
func references(secret *corev1.Secret) []string {
	return strings.FieldsFunc(secret.Annotations[referencesAnnotation], func(r rune) bool { return r == ',' })
}

func setReferences(secret *corev1.Secret, jobs []string) {
	slices.Sort(jobs)
	secret.Annotations[referencesAnnotation] = strings.Join(slices.Compact(jobs), ",")
}

// sourceOf returns the Secret that a copy was made from.
func sourceOf(secret *corev1.Secret) (source cache.ObjectName, isCopy bool) {
	source, err := cache.ParseObjectName(secret.Annotations[sourceAnnotation])
	return source, err == nil && source.Name != ""
}
