// Package prepull is the I/O of "pull first", for a workload of any kind. It reads what package rollout needs to know
// of the images on nodes, and writes the ImagePullJobs that it plans.
package prepull

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
)

// Caches serve all workloads of one kind.
type Caches struct {
	// Sources queue a workload when one of its jobs changes, or a node answers one.
	Sources []loop.Source

	kind       apiobject.Kind
	nodes      corelisters.NodeLister
	nodeImages berthlisters.NodeImageLister
	jobs       cache.TypedIndexer[*v1alpha1.ImagePullJob]
	jobLister  berthlisters.ImagePullJobLister
}

// NewCaches asks the informers for what it needs. Call it before starting them.
func NewCaches(
	kind apiobject.Kind, nodes corelisters.NodeLister,
	nodeImages berthinformers.NodeImageInformer, jobs berthinformers.ImagePullJobInformer,
) (*Caches, error) {
	jobInformer := berthinformers.ToTypedImagePullJobInformer(jobs).TypedInformer()
	c := &Caches{
		kind:       kind,
		nodes:      nodes,
		nodeImages: nodeImages.Lister(),
		jobs:       jobInformer.GetTypedIndexer(),
		jobLister:  jobs.Lister(),
	}
	c.Sources = []loop.Source{
		owner.Watch(jobInformer, kind),
		loop.Watch(berthinformers.ToTypedNodeImageInformer(nodeImages).TypedInformer(), c.queueAnswered),
	}
	return c, owner.AddIndex(jobInformer, kind)
}

// queueAnswered queues the workloads whose pulls have changed on a node.
func (c *Caches) queueAnswered(queue loop.Queue, before, after *v1alpha1.NodeImage) {
	for _, ref := range pulltask.ChangedOwners(before, after) {
		if job, err := c.jobLister.ImagePullJobs(ref.Namespace).Get(ref.Name); err == nil {
			owner.Enqueue(queue, c.kind, job)
		}
	}
}

// nodeView reads each node once, so that all decisions of a sync see the same version of it.
type nodeView struct {
	caches *Caches
	seen   map[string]seenNode
}

type seenNode struct {
	node      *corev1.Node
	nodeImage *v1alpha1.NodeImage
}

// get returns nil for an object that the caches lack.
func (v nodeView) get(name string) (*corev1.Node, *v1alpha1.NodeImage) {
	found, known := v.seen[name]
	if !known {
		found.node, _ = v.caches.nodes.Get(name)
		found.nodeImage, _ = v.caches.nodeImages.Get(name)
		v.seen[name] = found
	}
	return found.node, found.nodeImage
}

func (v nodeView) names() (names []string) {
	nodes, _ := v.caches.nodes.List(labels.Everything()) // listing a cache does not fail
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}
