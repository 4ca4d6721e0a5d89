package cloneset

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
	berthlisters "github.com/berth-project/berth/pkg/client/listers/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/exits"
	"github.com/berth-project/berth/pkg/controller/internal/prepull"
	"github.com/berth-project/berth/pkg/inplace"
)

// caches are what the controller reads from informers.
type caches struct {
	sets       berthlisters.CloneSetLister
	pods       cache.TypedIndexer[*corev1.Pod]
	revisions  cache.TypedIndexer[*appsv1.ControllerRevision]
	claims     cache.TypedIndexer[*corev1.PersistentVolumeClaim]
	nodes      corelisters.NodeLister
	cachedPods inplace.PodAdapter
	// images is nil if the image controllers do not run.
	images *prepull.Caches
}

// newCaches indexes the informers, and says which of their events queue which key.
func newCaches(config Config) (caches, []loop.Source, error) {
	sets := berthinformers.ToTypedCloneSetInformer(config.CloneSets).TypedInformer()
	pods := coreinformers.ToTypedPodInformer(config.Pods).TypedInformer()
	revisions := appsinformers.ToTypedControllerRevisionInformer(config.Revisions).TypedInformer()
	claims := coreinformers.ToTypedPersistentVolumeClaimInformer(config.Claims).TypedInformer()
	nodes := coreinformers.ToTypedNodeInformer(config.Nodes).TypedInformer()
	err := errors.Join(
		loop.AddNamespaceIndex(sets),
		owner.AddIndex(pods, kind),
		owner.AddOrphanIndex(pods, v1alpha1.InstanceIDLabel),
		owner.AddIndex(revisions, kind),
		owner.AddOrphanIndex(revisions, revision.HashLabel),
		owner.AddIndex(claims, kind),
		owner.AddOrphanIndex(claims, v1alpha1.InstanceIDLabel),
	)
	if err != nil {
		return caches{}, nil, err
	}

	c := caches{
		sets:       config.CloneSets.Lister(),
		pods:       pods.GetTypedIndexer(),
		revisions:  revisions.GetTypedIndexer(),
		claims:     claims.GetTypedIndexer(),
		nodes:      config.Nodes.Lister(),
		cachedPods: inplace.NewInformerAdapter(config.Pods.Lister(), config.KubeClient.CoreV1()),
	}
	sources := []loop.Source{
		loop.WatchSelf(sets),
		loop.Watch(pods, queueSets[*corev1.Pod](v1alpha1.InstanceIDLabel, c.sets), queueOrphan),
		loop.Watch(revisions, queueSets[*appsv1.ControllerRevision](revision.HashLabel, c.sets)),
		loop.Watch(claims, queueSets[*claim](v1alpha1.InstanceIDLabel, c.sets)),
		// Nodes queue nothing; the first sync only waits for their cache.
		loop.Watch(nodes),
	}
	if config.Images == nil {
		return c, sources, nil
	}
	c.images, err = prepull.NewCaches(kind, c.nodes, config.Images.NodeImages, config.Images.Jobs)
	if err != nil {
		return caches{}, nil, err
	}
	sources = append(sources, c.images.Sources...)
	queueSet := func(queue loop.Queue, pod *corev1.Pod) { owner.Enqueue(queue, kind, pod) }
	exited, err := exits.Watch(pods, config.Images.NodeImages, queueSet)
	return c, append(sources, exited), err
}

// queueSets queues the set that controls an object, or those that may adopt it.
func queueSets[T owner.Object](label string, sets berthlisters.CloneSetLister) loop.Handler[T] {
	return loop.BothSides(func(queue loop.Queue, object T) {
		owner.Enqueue(queue, kind, object)
		if !owner.IsOrphan(object, label) {
			return
		}
		candidates, _ := sets.CloneSets(object.GetNamespace()).List(labels.Everything()) // a lister does not fail
		for _, set := range candidates {
			if plan.NamedAfter(set, object) {
				queue.Add(cache.MetaObjectToName(set))
			}
		}
	})
}

// nodeLabels returns nil for a node that the cache lacks.
func (c *caches) nodeLabels(name string) map[string]string {
	node, err := c.nodes.Get(name)
	if err != nil {
		return nil
	}
	return node.Labels
}
