package keepwarm

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/prepull"
)

const (
	// ServiceAccounts and RuntimeClasses are not watched, so they are read this often.
	rereadTermsEvery = 10 * time.Minute
	retryNameEvery   = time.Minute

	reasonFailed = "FailedKeepWarm"
)

// memory is what the controller keeps of a workload between syncs.
type memory struct {
	terms prepull.Terms
	// The terms were read for this generation, and hold until this time.
	generation int64
	validUntil time.Time
}

// sync works on one key of the queue, such as Deployment/web, and returns when to come back to it.
func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	kindName, name, _ := strings.Cut(key.Name, "/")
	key.Name = name
	k, served := c.kinds[apiobject.Kind(kindName)]
	if !served {
		return 0, nil
	}
	w := k.get(key)
	// A lister's only error is that it has no such object.
	stored, _ := c.lists.ImageListPullJobs(key.Namespace).Get(listNameOf(k.name, name))
	_, isOwn := recordOf(stored)

	switch {
	case w == nil || !asks(w):
		k.memories.Forget(key)
		if !isOwn {
			return 0, nil
		}
		return 0, c.delete(ctx, stored)
	case w.spec == nil || w.GetDeletionTimestamp() != nil:
		return 0, nil
	case stored != nil && !isOwn:
		c.events.Warning(w.Object, reasonFailed, "Another ImageListPullJob has the name "+stored.Name)
		return retryNameEvery, nil
	default:
		return c.keepWarm(ctx, w, k.memories.Of(w, func() *memory { return &memory{} }), stored)
	}
}

func (c *Controller) keepWarm(
	ctx context.Context, w *workload, m *memory, stored *v1alpha1.ImageListPullJob,
) (wakeAfter time.Duration, err error) {
	now := c.config.Clock.Now()
	if m.generation != w.GetGeneration() || !now.Before(m.validUntil) {
		terms, err := prepull.ReadTerms(ctx, c.config.KubeClient, w.GetNamespace(), w.spec)
		if err != nil {
			return 0, err
		}
		*m = memory{terms: terms, generation: w.GetGeneration(), validUntil: now.Add(rereadTermsEvery)}
	}

	err = c.write(ctx, w.GetNamespace(), stored, planList(w, m.terms, stored))
	if errors.Is(err, ownwrites.ErrCacheBehind) {
		return retryNameEvery, err
	}
	if apierror.Persistent(err) {
		c.events.Warning(w.Object, reasonFailed, "Its ImageListPullJob cannot be written: "+err.Error())
	}
	return m.validUntil.Sub(now), err
}

// write makes the stored list the wanted one. Either may be nil.
func (c *Controller) write(ctx context.Context, namespace string, stored, wanted *v1alpha1.ImageListPullJob) error {
	client := c.config.Client.AppsV1alpha1().ImageListPullJobs(namespace)
	switch {
	case stored == nil && wanted == nil:
		return nil
	case stored == nil:
		_, err := client.Create(ctx, wanted, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return ownwrites.ErrCacheBehind
		}
		return err
	// A list that has ended, as after a user's edit, never runs again.
	case wanted == nil || stored.Status.CompletionTime != nil:
		return c.delete(ctx, stored)
	case equality.Semantic.DeepEqual(stored, wanted):
		return nil
	}
	patch := jsonpatch.For(stored).AtVersion(stored.ResourceVersion).
		Add("/metadata/annotations", wanted.Annotations).
		Add("/metadata/ownerReferences", wanted.OwnerReferences).
		Add("/spec", wanted.Spec)
	_, err := jsonpatch.Send(ctx, client, patch)
	return apierror.IgnoreNotFound(err)
}

func (c *Controller) delete(ctx context.Context, list *v1alpha1.ImageListPullJob) error {
	if list.DeletionTimestamp != nil {
		return nil
	}
	client := c.config.Client.AppsV1alpha1().ImageListPullJobs(list.Namespace)
	return apierror.IgnoreNotFound(client.Delete(ctx, list.Name, apiobject.IfUnchanged(list)))
}
