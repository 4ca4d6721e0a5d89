package promise

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// sourceOf returns namespace/name of the Secret that this one copies, or "".
func sourceOf(secret *corev1.Secret) string {
	return secret.Annotations["imagepulljobs.kruise.io/source-key"]
}

// users returns the running jobs that name a Secret.
func (c *Checker) users(source string) []*job {
	return slices.DeleteFunc(inOrder(c.jobs), func(j *job) bool {
		isSource := func(name string) bool { return j.Namespace+"/"+name == source }
		return !j.running() || !slices.ContainsFunc(j.Spec.PullSecrets, isSource)
	})
}

func (c *Checker) observeSecret(change Change, secret *corev1.Secret) error {
	keep(c.secrets, secret.Namespace+"/"+secret.Name, secret, change.Gone)
	if change.Gone && !change.ByBerth {
		c.secretDeletedAt[secret.Namespace+"/"+secret.Name] = change.At
	}
	if !change.Gone || !change.ByBerth || c.mayLookDeleted(sourceOf(secret), change.At) {
		return nil
	}
	for _, j := range c.users(sourceOf(secret)) {
		// Only a job with the finalizer has begun to use the copy.
		usesCopy := slices.Contains(j.Finalizers, v1alpha1.SecretCopiesFinalizer) &&
			!strings.Contains(j.Status.Message, "cannot be copied")
		if usesCopy && len(j.pulling) > 0 {
			return Broken(Secrets, "%s was deleted while job %s pulls with it", secret.Name, j.Name)
		}
	}
	return nil
}

// mayLookDeleted allows for a cache that shows a Secret's deletion, and not yet its successor.
func (c *Checker) mayLookDeleted(source string, now time.Time) bool {
	deletedAt, wasDeleted := c.secretDeletedAt[source]
	return c.secrets[source] == nil || (wasDeleted && now.Sub(deletedAt) <= longestLag)
}

func (c *Checker) copiesAtRest() error {
	secrets := inOrder(c.secrets)
	for _, secret := range secrets {
		key := secret.Namespace + "/" + secret.Name
		if source := sourceOf(secret); source != "" && len(c.users(source)) == 0 {
			return Broken(Secrets, "no job needs %s", key)
		}
		isCurrentCopy := func(other *corev1.Secret) bool {
			return sourceOf(other) == key && maps.EqualFunc(other.Data, secret.Data, bytes.Equal)
		}
		if len(c.users(key)) > 0 && !slices.ContainsFunc(secrets, isCurrentCopy) {
			return Broken(Secrets, "%s has no current copy", key)
		}
	}
	return nil
}
