// Package pullsecrets keeps copies of jobs' pull secrets in the one namespace that daemons may read.
package pullsecrets

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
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

// Refused reports whether err will last until someone creates the namespace or grants access to it.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsAlreadyExists(err)
}

// Copies are the copies in one namespace. They are read from the API server, since a
// stale list of references could delete a copy that a job has just begun to use.
type Copies struct {
	namespace string
	client    corev1client.SecretInterface
	// mu spares jobs that share a source their conflicts.
	mu sync.Mutex
}

// NewCopies keeps copies in namespace.
func NewCopies(client corev1client.SecretsGetter, namespace string) *Copies {
	return &Copies{namespace: namespace, client: client.Secrets(namespace)}
}

// Needed reports whether Secrets of a namespace are out of the daemons' reach.
func (c *Copies) Needed(namespace string) bool { return namespace != c.namespace }

// Reference returns what a daemon should read for a Secret that has no copy yet.
func (c *Copies) Reference(source cache.ObjectName) v1alpha1.ReferenceObject {
	if !c.Needed(source.Namespace) {
		return v1alpha1.ReferenceObject{Namespace: c.namespace, Name: source.Name}
	}
	return v1alpha1.ReferenceObject{Namespace: c.namespace, Name: copyName(source), Mode: sharedMode}
}

func copyName(source cache.ObjectName) string {
	return apiobject.JoinName(source.Name, fmt.Sprintf("%.8x", sha256.Sum256([]byte(source.String()))))
}

// Ensure returns what a daemon should read for source: a copy that has its data and lists job.
func (c *Copies) Ensure(ctx context.Context, source *corev1.Secret, job cache.ObjectName) (v1alpha1.ReferenceObject, error) {
	reference := c.Reference(cache.MetaObjectToName(source))
	if !c.Needed(source.Namespace) {
		return reference, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	list, err := c.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return reference, err
	}
	stored := findCopy(list.Items, source, job)
	wanted := copyOf(source, stored, job)
	switch {
	case stored == nil:
		_, err = c.client.Create(ctx, wanted, metav1.CreateOptions{})
	case stored.Type != wanted.Type: // a type is immutable
		if err = c.client.Delete(ctx, stored.Name, apiobject.IfUnchanged(stored)); err == nil {
			wanted.UID, wanted.ResourceVersion = "", ""
			_, err = c.client.Create(ctx, wanted, metav1.CreateOptions{})
		}
	case !maps.Equal(stored.Annotations, wanted.Annotations) || !maps.EqualFunc(stored.Data, wanted.Data, bytes.Equal):
		_, err = c.client.Update(ctx, wanted, metav1.UpdateOptions{})
	}
	reference.Name = wanted.Name
	return reference, err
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

// Prune drops the references for which inUse is false, and deletes the copies that have
// none left. Without the namespace, or access to it, there is nothing that it can do or need wait for.
func (c *Copies) Prune(ctx context.Context, inUse func(job, source cache.ObjectName) bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.prune(ctx, inUse)
	if Refused(err) {
		klog.FromContext(ctx).Info("Cannot remove the copies of pull secrets", "namespace", c.namespace, "err", err)
		return nil
	}
	return err
}

func (c *Copies) prune(ctx context.Context, inUse func(job, source cache.ObjectName) bool) error {
	list, err := c.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range list.Items {
		secret := &list.Items[i]
		source, err := cache.ParseObjectName(secret.Annotations[sourceAnnotation])
		if err != nil || source.Name == "" {
			continue
		}
		remaining := slices.DeleteFunc(references(secret), func(reference string) bool {
			job, err := cache.ParseObjectName(reference)
			return err != nil || !inUse(job, source)
		})
		if len(remaining) == 0 {
			err = c.client.Delete(ctx, secret.Name, apiobject.IfUnchanged(secret))
		} else if len(remaining) < len(references(secret)) {
			setReferences(secret, remaining)
			_, err = c.client.Update(ctx, secret, metav1.UpdateOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func references(secret *corev1.Secret) []string {
	return strings.FieldsFunc(secret.Annotations[referencesAnnotation], func(r rune) bool { return r == ',' })
}

func setReferences(secret *corev1.Secret, jobs []string) {
	slices.Sort(jobs)
	secret.Annotations[referencesAnnotation] = strings.Join(slices.Compact(jobs), ",")
}
