package nodeimage

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// DefaultStartupTimeout is how long after its creation a node keeps v1alpha1.StartupTaint at most.
const DefaultStartupTimeout = 5 * time.Minute

// missingImages names what a starting node still waits for. The NodeImage may be nil.
func missingImages(node *corev1.Node, nodeImage *v1alpha1.NodeImage, standing []standingJob) (missing []string) {
	if !pulltask.Served(node) {
		return nil
	}
	for _, job := range standing {
		// No wait brings an image that does not exist.
		task := pulltask.Find(nodeImage, job.image, job.uid)
		if task.State != pulltask.Succeeded && !task.NotFound() {
			missing = append(missing, job.image.String())
		}
	}
	return slices.Compact(missing)
}

// liftStartupTaint lets pods onto a node once it has its images, or its time is up. The NodeImage may be nil.
func (c *Controller) liftStartupTaint(
	ctx context.Context, node *corev1.Node, nodeImage *v1alpha1.NodeImage,
) (wakeAfter time.Duration, err error) {
	if !pulltask.IsStarting(node) {
		return 0, nil
	}
	var alarm timing.Alarm
	now := c.config.Clock.Now()
	missing := missingImages(node, nodeImage, c.standing.selecting(node))
	if len(missing) > 0 && alarm.WaitUntil(node.CreationTimestamp.Add(c.config.StartupTimeout), now) {
		return alarm.After(now), nil
	}

	_, err = jsonpatch.Send(ctx, c.config.KubeClient.CoreV1().Nodes(), withoutStartupTaint(node))
	switch {
	case err != nil && apierror.Persistent(err):
		c.events.Warning(node, "FailedRemoveStartupTaint", err.Error())
	case err == nil && len(missing) > 0:
		c.events.Warning(node, "StartupTimedOut", fmt.Sprintf("Removed the startup taint after %v, without %s",
			c.config.StartupTimeout, apiobject.SampleNames(missing)))
	case err == nil:
		c.events.Normal(node, "ImagesReady", "Removed the startup taint, since no image is awaited")
	}
	return 0, apierror.IgnoreNotFound(err)
}

// withoutStartupTaint leaves the other taints alone, which others remove at the same time.
func withoutStartupTaint(node *corev1.Node) *jsonpatch.Patch {
	patch := jsonpatch.For(node)
	for i, taint := range slices.Backward(node.Spec.Taints) {
		if pulltask.IsStartupTaint(taint) {
			path := fmt.Sprint("/spec/taints/", i)
			patch.Test(path+"/key", taint.Key).Remove(path)
		}
	}
	return patch
}
