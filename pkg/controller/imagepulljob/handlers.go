package imagepulljob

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

// eventBatch lets the answers of many nodes share a sync.
const eventBatch = 20 * time.Millisecond

// sweepKey is no job's. Its sync removes the secret copies of jobs that are gone.
var sweepKey = cache.ObjectName{Name: "(secret copies)"}

// start queues a sweep for the jobs that went while no controller ran, and connects the watches of pods and Secrets.
func (c *Controller) start(ctx context.Context, queue loop.Queue) {
	c.queue = queue
	queue.Add(sweepKey)
	changed := func(job cache.ObjectName) { queue.AddAfter(job, eventBatch) }
	c.pods.Start(ctx, changed)
	c.secrets.Start(ctx, changed)
}

func (c *Controller) jobChanged(queue loop.Queue, before, after *v1alpha1.ImagePullJob) {
	queue.Add(cache.MetaObjectToName(cmp.Or(after, before)))
	gone := before != nil && (after == nil || after.UID != before.UID)
	if gone && mayHaveCopies(before) {
		queue.Add(sweepKey) // someone may have removed the finalizer
	}
}

// nodeImageChanged wakes only the jobs whose own entries changed, unless the node as a whole did.
func (c *Controller) nodeImageChanged(queue loop.Queue, before, after *v1alpha1.NodeImage) {
	if concernsAllJobs(before, after) {
		c.wakeUnfinished(queue)
		return
	}
	for _, job := range pulltask.ChangedOwners(before, after) {
		queue.AddAfter(cache.NewObjectName(job.Namespace, job.Name), eventBatch)
	}
}

// concernsAllJobs reports whether a change to a NodeImage may decide if a job selects its node, or can use it.
func concernsAllJobs(before, after *v1alpha1.NodeImage) bool {
	if before == nil || after == nil {
		return true
	}
	return !labels.Equals(before.Labels, after.Labels) ||
		pulltask.ObstacleOn(nil, before).Cause != pulltask.ObstacleOn(nil, after).Cause
}

func (c *Controller) nodeChanged(queue loop.Queue, before, after *corev1.Node) {
	if pulltask.NodeChanged(before, after) {
		c.wakeUnfinished(queue)
	}
}

func (c *Controller) wakeUnfinished(queue loop.Queue) {
	jobs, _ := c.jobs.List(labels.Everything()) // listing a cache does not fail
	for _, job := range jobs {
		if unfinished(job) {
			queue.AddAfter(cache.MetaObjectToName(job), eventBatch)
		}
	}
}
