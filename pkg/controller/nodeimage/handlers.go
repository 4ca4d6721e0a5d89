package nodeimage

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	byJobIndex = "berth.dev/pull-job"
	// requestBatch lets jobs that start together share a write.
	requestBatch = 20 * time.Millisecond
)

// watchRequests queues a node whenever a job posts a request to it.
func (c *Controller) watchRequests(_ context.Context, queue loop.Queue) {
	c.config.Requests.Notify(func(node string) {
		queue.AddAfter(cache.ObjectName{Name: node}, requestBatch)
	})
}

func nodeChanged(queue loop.Queue, before, after *corev1.Node) {
	if pulltask.NodeChanged(before, after) {
		queue.Add(cache.ObjectName{Name: cmp.Or(after, before).Name})
	}
}

// jobChanged queues a job's nodes when its entries may go: it has ended, or is deleted.
func (c *Controller) jobChanged(queue loop.Queue, before, after *v1alpha1.ImagePullJob) {
	if c.standing.update(before, after) {
		c.queueStartingNodes(queue)
	}
	if before == nil || jobStateOf(before, before.UID) == jobStateOf(after, before.UID) {
		return
	}
	nodeImages, _ := c.byJob.ByTypedIndex(byJobIndex, string(before.UID)) // New has added the index
	for _, nodeImage := range nodeImages {
		queue.Add(cache.ObjectName{Name: nodeImage.Name})
	}
}

func (c *Controller) queueStartingNodes(queue loop.Queue) {
	nodes, _ := c.nodes.List(labels.Everything()) // listing a cache does not fail
	for _, node := range nodes {
		if pulltask.IsStarting(node) {
			queue.AddAfter(cache.ObjectName{Name: node.Name}, requestBatch)
		}
	}
}

// ownerUIDs gives a NodeImage its keys in byJobIndex.
func ownerUIDs(nodeImage *v1alpha1.NodeImage) []string {
	var uids []string
	for _, image := range nodeImage.Spec.Images {
		for i := range image.Tags {
			for _, owner := range image.Tags[i].OwnerReferences {
				uids = append(uids, string(owner.UID))
			}
		}
	}
	return uids
}
