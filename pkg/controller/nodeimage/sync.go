package nodeimage

import (
	"cmp"
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apierror"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// memory is what the controller keeps of a NodeImage between syncs.
type memory struct {
	nodeImage ownwrites.Latest[*v1alpha1.NodeImage]
	refusals  apierror.Refusals
}

func (c *Controller) sync(ctx context.Context, key cache.ObjectName) (time.Duration, error) {
	// A lister's only error is that it has no such object.
	node, _ := c.nodes.Get(key.Name)
	cached, _ := c.nodeImages.Get(key.Name)

	// Neither part may keep the other from running: a NodeImage that cannot be written holds no node past its time.
	taintWake, taintErr := c.liftStartupTaint(ctx, node, cached)
	wake, err := c.syncNodeImage(ctx, key, node, cached)
	if taintWake > 0 && (wake == 0 || taintWake < wake) {
		wake = taintWake
	}
	return wake, cmp.Or(taintErr, err)
}

// syncNodeImage creates, updates or deletes a NodeImage. It and its node may each be nil.
func (c *Controller) syncNodeImage(
	ctx context.Context, key cache.ObjectName, node *corev1.Node, cached *v1alpha1.NodeImage,
) (time.Duration, error) {
	if cached == nil {
		c.memories.Forget(key)
		return c.create(ctx, node)
	}
	if _, fake := cached.Labels[v1alpha1.FakeNodeImageLabel]; !fake && !pulltask.Served(node) {
		return 0, c.delete(ctx, cached)
	}
	wakeAfter, err := c.update(ctx, node, cached)
	return wakeAfter, apierror.IgnoreNotFound(err)
}

// update brings a NodeImage up to date with its node, its jobs and their requests.
func (c *Controller) update(ctx context.Context, node *corev1.Node, cached *v1alpha1.NodeImage) (time.Duration, error) {
	m := c.memories.Of(cached, func() *memory { return &memory{} })
	now := c.config.Clock.Now()

	s := c.observe(node, m.nodeImage.Or(cached))
	p := makePlan(s, now)
	wakeAfter := p.alarm.After(now)

	if err := c.writeSpec(ctx, m, s.nodeImage, p.next); err != nil {
		return wakeAfter, err
	}
	if cause := s.nodeImage.Spec.DecodeError; cause != "" {
		c.events.Warning(s.nodeImage, "RepairedSpec", "Dropped what could not be decoded: "+cause)
	}
	return wakeAfter, c.writeTimeouts(ctx, m, s.nodeImage, p)
}

func (c *Controller) observe(node *corev1.Node, nodeImage *v1alpha1.NodeImage) snapshot {
	s := snapshot{
		nodeImage: nodeImage,
		node:      node,
		requests:  c.config.Requests.ForNode(nodeImage.Name),
		jobState:  c.cachedJobState,
	}
	if node != nil && len(nodeImage.Spec.Images) == 0 && len(s.requests) > 0 {
		s.standing = c.standing.selecting(node)
	}
	return s
}

func (c *Controller) cachedJobState(ref corev1.ObjectReference) jobState {
	job, _ := c.jobs.ImagePullJobs(ref.Namespace).Get(ref.Name)
	return jobStateOf(job, ref.UID)
}

// writeSpec stores the labels and the spec. If the API server will not have them, it tells the jobs that are waiting.
func (c *Controller) writeSpec(ctx context.Context, m *memory, stored, next *v1alpha1.NodeImage) error {
	patch := specPatch(stored, next)
	if patch == nil {
		return nil
	}
	patched, err := jsonpatch.Send(ctx, c.config.Client.AppsV1alpha1().NodeImages(), patch)
	final := m.refusals.Final(err, c.config.Clock.Now())
	if err == nil {
		m.nodeImage.Wrote(patched)
		return nil
	}
	if final && refusesContent(err) {
		c.config.Requests.Refuse(stored.Name, "its NodeImage cannot be written: "+err.Error())
	}
	return err
}

// specPatch returns nil if nothing differs. The patch depends on the generation, not the resourceVersion, which the
// daemon's reports move.
func specPatch(stored, next *v1alpha1.NodeImage) *jsonpatch.Patch {
	labelsChanged := !maps.Equal(stored.Labels, next.Labels)
	specChanged := !equality.Semantic.DeepEqual(&stored.Spec, &next.Spec)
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
	return patch
}

// refusesContent leaves out the refusals that say nothing about the requests: a NodeImage that has changed or gone,
// and an expired token.
func refusesContent(err error) bool {
	return apierror.Persistent(err) && !apierrors.IsNotFound(err) && !apierrors.IsUnauthorized(err)
}

// writeTimeouts answers in the place of a daemon that is silent.
func (c *Controller) writeTimeouts(ctx context.Context, m *memory, observed *v1alpha1.NodeImage, p plan) error {
	if len(p.timedOut) == 0 {
		return nil
	}
	stored := m.nodeImage.Or(observed)
	if !equality.Semantic.DeepEqual(&stored.Status, &p.next.Status) {
		return nil // the daemon has spoken meanwhile; its event brings another sync
	}
	patch := jsonpatch.For(stored).AtVersion(stored.ResourceVersion).Add("/status", p.statusWithTimeouts())
	patched, err := jsonpatch.Send(ctx, c.config.Client.AppsV1alpha1().NodeImages(), patch, "status")
	if err != nil {
		return err
	}
	m.nodeImage.Wrote(patched)
	for key, status := range p.timedOut {
		pulltask.ReportFailure(c.events, patched, key, status.Message)
	}
	return nil
}
