package imagepulljob

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/jobstatus"
)

// cleanUp frees what an ended or deleted job holds, and deletes the job after its TTL.
func (p *pass) cleanUp(ctx context.Context) error {
	p.dropRequestsAndWatches(p.key, p.memory.uid)
	if err := p.removeSecretCopies(ctx); err != nil {
		return err
	}
	if err := p.addMissingConditions(ctx); err != nil {
		return err
	}
	return p.deleteAfterTTL(ctx)
}

// forgetIfGone frees what the controller holds for a job that is gone, or replaced by another of its name.
func (c *Controller) forgetIfGone(key cache.ObjectName, cached *v1alpha1.ImagePullJob) {
	remembered := c.memories.Peek(key)
	if remembered == nil || (cached != nil && cached.UID == remembered.uid) {
		return
	}
	c.dropRequestsAndWatches(key, remembered.uid)
	c.memories.Forget(key)
}

func (c *Controller) dropRequestsAndWatches(key cache.ObjectName, uid types.UID) {
	c.lines.leave(key, c.unshownRequests(uid))
	c.config.Requests.Post(uid, nil)
	c.pods.Hold(key)
	c.secrets.Hold(key)
}

// unshownRequests returns those of a job that the cache does not show. They may have been written all the same.
func (c *Controller) unshownRequests(job types.UID) (unshown []leftRequest) {
	for node, request := range c.config.Requests.OfJob(job) {
		nodeImage, _ := c.nodeImages.Get(node) // a lister's only error is that it has no such object
		if !request.MetBy(pulltask.Find(nodeImage, request.Image, job)) {
			unshown = append(unshown, leftRequest{Request: request, node: node, at: c.config.Clock.Now()})
		}
	}
	return unshown
}

// addMissingConditions completes the status of a job that ended under OpenKruise.
func (p *pass) addMissingConditions(ctx context.Context) error {
	if !jobstatus.LacksConditions(p.job, &p.job.Status.JobProgress) {
		return nil
	}
	return p.writeStatus(ctx, withConditions(p.job))
}

func (p *pass) deleteAfterTTL(ctx context.Context) error {
	if apiobject.ImageListPullJob.ControllerOf(p.job) != nil {
		return nil // a list deletes its own jobs, once it has recorded how they ended
	}
	expiresAt, expires := jobstatus.ExpiresAt(p.job, &p.job.Status.JobProgress, &p.job.Spec.CompletionPolicy)
	if !expires || p.alarm.WaitUntil(expiresAt, p.now) {
		return nil
	}
	return p.jobClient.Delete(ctx, p.job.Name, apiobject.IfUnchanged(p.job))
}
