package nodeimage

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// memory is what the controller keeps of a NodeImage between syncs.
type memory struct {
	ownwrites.Latest[*v1alpha1.NodeImage]
	refusals apierror.Refusals
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	// A lister's only error is that it has no such object.
	node, _ := c.nodes.Get(key.Name)
	cached, _ := c.nodeImages.Get(key.Name)
	if cached == nil {
		c.written.Forget(key)
		return c.create(ctx, node)
	}
	if _, fake := cached.Labels[v1alpha1.FakeNodeImageLabel]; !fake && !pulltask.Served(node) {
		return 0, c.delete(ctx, cached)
	}

	written := c.written.Of(cached, func() *memory { return &memory{} })
	nodeImage, now := written.Or(cached), c.config.Clock.Now()
	p := makePlan(snapshot{nodeImage: nodeImage, node: node, requests: c.config.Requests.ForNode(key.Name), standing: c.standing}, now)
	err := c.writeSpec(ctx, written, nodeImage, p.next)
	if cause := nodeImage.Spec.DecodeError; err == nil && cause != "" {
		c.events.Warning(nodeImage, "RepairedSpec", "Dropped what could not be decoded: "+cause)
	}
	if err == nil && len(p.timedOut) > 0 {
		err = c.writeTimeouts(ctx, written, written.Or(nodeImage), p)
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return p.wake.After(now), err
}

func (c *Controller) standing(ref corev1.ObjectReference) standing {
	job, _ := c.jobs.ImagePullJobs(ref.Namespace).Get(ref.Name)
	return standingOf(job, ref.UID)
}

func (c *Controller) create(ctx context.Context, node *corev1.Node) (time.Duration, error) {
	if !pulltask.Served(node) {
		return 0, nil
	}
	ready := pulltask.NodeCondition(node, corev1.NodeReady)
	if ready.Status != corev1.ConditionTrue {
		return 0, nil
	}
	if wait := ready.LastTransitionTime.Add(c.config.CreationDelay).Sub(c.config.Clock.Now()); c.config.CreationDelay > 0 && wait > 0 {
		return wait, nil
	}
	nodeImage := &v1alpha1.NodeImage{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}}
	if _, err := c.config.Client.AppsV1alpha1().NodeImages().Create(ctx, nodeImage, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return 0, fmt.Errorf("creating the NodeImage: %w", err)
	}
	return 0, nil
}

// delete asks the API server first, because the cache of nodes may be the one that lags.
func (c *Controller) delete(ctx context.Context, nodeImage *v1alpha1.NodeImage) error {
	if nodeImage.DeletionTimestamp != nil {
		return nil
	}
	node, err := c.config.KubeClient.CoreV1().Nodes().Get(ctx, nodeImage.Name, metav1.GetOptions{})
	if err == nil && pulltask.Served(node) {
		return ownwrites.ErrCacheBehind
	} else if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	err = c.config.Client.AppsV1alpha1().NodeImages().Delete(ctx, nodeImage.Name, apiobject.IfUnchanged(nodeImage))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// writeSpec depends on the generation, not the resourceVersion, which the daemon's reports move.
func (c *Controller) writeSpec(ctx context.Context, written *memory, stored, next *v1alpha1.NodeImage) error {
	labelsChanged, specChanged := !maps.Equal(stored.Labels, next.Labels), !equality.Semantic.DeepEqual(&stored.Spec, &next.Spec)
	if !labelsChanged && !specChanged {
		return nil
	}
	patch := jsonpatch.For(stored)
	if labelsChanged {
		patch.Add("/metadata/labels", next.Labels)
	}
	if specChanged {
		patch.AtGeneration(stored.Generation).Add("/spec", next.Spec)
	}
	patched, err := jsonpatch.Send(ctx, c.config.Client.AppsV1alpha1().NodeImages(), patch)
	if final := written.refusals.Final(err, c.config.Clock.Now()); err == nil {
		written.Wrote(patched)
	} else if final && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsUnauthorized(err) {
		c.config.Requests.Refuse(stored.Name, "its NodeImage cannot be written: "+err.Error())
	}
	return err
}

func (c *Controller) writeTimeouts(ctx context.Context, written *memory, stored *v1alpha1.NodeImage, p plan) error {
	if !equality.Semantic.DeepEqual(&stored.Status, &p.next.Status) {
		return nil // the daemon has spoken meanwhile; its event brings another sync
	}
	patch := jsonpatch.For(stored).AtVersion(stored.ResourceVersion).Add("/status", p.statusWithTimeouts())
	patched, err := jsonpatch.Send(ctx, c.config.Client.AppsV1alpha1().NodeImages(), patch, "status")
	if err != nil {
		return err
	}
	written.Wrote(patched)
	for key, status := range p.timedOut {
		pulltask.ReportFailure(c.events, patched, key, status.Message)
	}
	return nil
}
