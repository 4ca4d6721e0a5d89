// Package pullsecrets keeps copies of jobs' pull secrets in the one namespace that daemons may read.
package pullsecrets

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// NeedsAdministrator reports whether err will last until someone creates the namespace, grants access to it, or
// removes a Secret that is in the way. Unlike apierror.Persistent, it counts a name that is taken and not a bad token.
func NeedsAdministrator(err error) bool {
	namespaceUnusable := apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
	copyUnstorable := apierrors.IsInvalid(err) || apierrors.IsAlreadyExists(err)
	return namespaceUnusable || copyUnstorable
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
	return v1alpha1.ReferenceObject{
		Namespace: c.namespace,
		Name:      copyName(source),
		Mode:      sharedMode,
	}
}

// Ensure returns what a daemon should read for source: a copy that has its data and lists job.
func (c *Copies) Ensure(
	ctx context.Context, source *corev1.Secret, job cache.ObjectName,
) (v1alpha1.ReferenceObject, error) {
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
	reference.Name = wanted.Name
	return reference, c.store(ctx, stored, wanted)
}

// store turns the stored copy, which may be nil, into the wanted one.
func (c *Copies) store(ctx context.Context, stored, wanted *corev1.Secret) error {
	if stored == nil {
		return c.create(ctx, wanted)
	}
	if stored.Type != wanted.Type { // a type is immutable
		if err := c.client.Delete(ctx, stored.Name, apiobject.IfUnchanged(stored)); err != nil {
			return err
		}
		wanted.UID = ""
		wanted.ResourceVersion = ""
		return c.create(ctx, wanted)
	}
	if maps.Equal(stored.Annotations, wanted.Annotations) && maps.EqualFunc(stored.Data, wanted.Data, bytes.Equal) {
		return nil
	}
	_, err := c.client.Update(ctx, wanted, metav1.UpdateOptions{})
	return err
}

func (c *Copies) create(ctx context.Context, secret *corev1.Secret) error {
	_, err := c.client.Create(ctx, secret, metav1.CreateOptions{})
	return err
}

// Prune drops the references for which inUse is false, and deletes the copies that have
// none left. Without the namespace, or access to it, there is nothing that it can do or need wait for.
func (c *Copies) Prune(ctx context.Context, inUse func(job, source cache.ObjectName) bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.prune(ctx, inUse)
	if NeedsAdministrator(err) {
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
		err := c.pruneCopy(ctx, &list.Items[i], inUse)
		if apierror.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// pruneCopy leaves a Secret alone that is not a copy.
func (c *Copies) pruneCopy(
	ctx context.Context, secret *corev1.Secret, inUse func(job, source cache.ObjectName) bool,
) error {
	source, isCopy := sourceOf(secret)
	if !isCopy {
		return nil
	}
	remaining := slices.DeleteFunc(references(secret), func(reference string) bool {
		job, err := cache.ParseObjectName(reference)
		return err != nil || !inUse(job, source)
	})
	if len(remaining) == 0 {
		return c.client.Delete(ctx, secret.Name, apiobject.IfUnchanged(secret))
	}
	if len(remaining) == len(references(secret)) {
		return nil
	}
	setReferences(secret, remaining)
	_, err := c.client.Update(ctx, secret, metav1.UpdateOptions{})
	return err
}
