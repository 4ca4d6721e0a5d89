package nodeimage

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// create makes the NodeImage of a node that has been Ready for the creation delay. The node may be nil.
func (c *Controller) create(ctx context.Context, node *corev1.Node) (wakeAfter time.Duration, err error) {
	if !pulltask.Served(node) {
		return 0, nil
	}
	ready := pulltask.NodeCondition(node, corev1.NodeReady)
	if ready.Status != corev1.ConditionTrue {
		return 0, nil
	}
	// With no delay there is no wait, even for a node whose clock is ahead.
	var alarm timing.Alarm
	now := c.config.Clock.Now()
	if delay := c.config.CreationDelay; delay > 0 && alarm.WaitUntil(ready.LastTransitionTime.Add(delay), now) {
		return alarm.After(now), nil
	}

	nodeImage := &v1alpha1.NodeImage{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}}
	_, err = c.config.Client.AppsV1alpha1().NodeImages().Create(ctx, nodeImage, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return 0, fmt.Errorf("creating the NodeImage: %w", err)
	}
	return 0, nil
}

// delete removes a NodeImage whose node is gone. It asks the API server first, because the cache of nodes may be the
// one that lags.
func (c *Controller) delete(ctx context.Context, nodeImage *v1alpha1.NodeImage) error {
	if nodeImage.DeletionTimestamp != nil {
		return nil
	}
	node, err := c.config.KubeClient.CoreV1().Nodes().Get(ctx, nodeImage.Name, metav1.GetOptions{})
	if apierror.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil && pulltask.Served(node) {
		return ownwrites.ErrCacheBehind
	}
	err = c.config.Client.AppsV1alpha1().NodeImages().Delete(ctx, nodeImage.Name, apiobject.IfUnchanged(nodeImage))
	return apierror.IgnoreNotFound(err)
}
