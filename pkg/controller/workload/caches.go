package workload

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	appslisters "k8s.io/client-go/listers/apps/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/exits"
	"github.com/berth-project/berth/pkg/controller/internal/prepull"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
	"github.com/berth-project/berth/pkg/inplace"
)

var kinds = apiobject.BuiltInWorkloads

// caches are what the controller reads from informers.
type caches struct {
	deployments      appslisters.DeploymentLister
	statefulSets     appslisters.StatefulSetLister
	daemonSets       appslisters.DaemonSetLister
	replicaSetLister appslisters.ReplicaSetLister

	replicaSets cache.TypedIndexer[*appsv1.ReplicaSet]
	pods        cache.TypedIndexer[*corev1.Pod]
	revisions   cache.TypedIndexer[*appsv1.ControllerRevision]
	cachedPods  inplace.PodAdapter
	// pulls is empty if nobody serves ImagePullJobs.
	pulls map[apiobject.Kind]*prepull.Caches
}

// newCaches indexes the informers, and says which of their events queue which key.
func newCaches(config Config) (*caches, []loop.Source, error) {
	replicaSets := appsinformers.ToTypedReplicaSetInformer(config.ReplicaSets).TypedInformer()
	pods := coreinformers.ToTypedPodInformer(config.Pods).TypedInformer()
	revisions := appsinformers.ToTypedControllerRevisionInformer(config.Revisions).TypedInformer()
	c := &caches{
		deployments:      config.Deployments.Lister(),
		statefulSets:     config.StatefulSets.Lister(),
		daemonSets:       config.DaemonSets.Lister(),
		replicaSetLister: config.ReplicaSets.Lister(),
		replicaSets:      replicaSets.GetTypedIndexer(),
		pods:             pods.GetTypedIndexer(),
		revisions:        revisions.GetTypedIndexer(),
		cachedPods:       inplace.NewInformerAdapter(config.Pods.Lister(), config.KubeClient.CoreV1()),
		pulls:            map[apiobject.Kind]*prepull.Caches{},
	}
	sources := []loop.Source{
		watchWorkloads(appsinformers.ToTypedDeploymentInformer(config.Deployments).TypedInformer()),
		watchWorkloads(appsinformers.ToTypedStatefulSetInformer(config.StatefulSets).TypedInformer()),
		watchWorkloads(appsinformers.ToTypedDaemonSetInformer(config.DaemonSets).TypedInformer()),
		loop.WatchEach(replicaSets, queueOwnerIfLabelled),
		loop.WatchEach(revisions, queueOwnerIfLabelled),
		loop.Watch(pods, loop.BothSides(c.queueWorkloadOf), c.queueOrphan),
		loop.Watch(replicaSets, c.queueOrphansOf),
	}
	err := errors.Join(owner.AddIndex(replicaSets, apiobject.Deployment), owner.AddIndex(pods, apiobject.ReplicaSet))
	for _, kind := range kinds {
		err = errors.Join(err, owner.AddIndex(revisions, kind), owner.AddIndex(pods, kind))
	}
	if err != nil || config.Images == nil {
		return c, sources, err
	}
	pullSources, err := c.addPulls(config.Images)
	if err != nil {
		return nil, nil, err
	}
	sources = append(sources, pullSources...)
	exited, err := exits.Watch(pods, config.Images.NodeImages, c.queueWorkloadOf)
	return c, append(sources, exited), err
}

func (c *caches) addPulls(images *Images) (sources []loop.Source, err error) {
	// Nodes queue nothing; the first sync only waits for their cache.
	nodes := coreinformers.ToTypedNodeInformer(images.Nodes).TypedInformer()
	sources = append(sources, loop.Watch(nodes))
	for _, kind := range kinds {
		c.pulls[kind], err = prepull.NewCaches(kind, images.Nodes.Lister(), images.NodeImages, images.Jobs)
		if err != nil {
			return nil, err
		}
		sources = append(sources, c.pulls[kind].Sources...)
	}
	return sources, nil
}

// watchWorkloads queues those that have opted in, or had until this event.
func watchWorkloads[T interface {
	cache.Object
	apiobject.Object
}](informer cache.TypedSharedIndexInformer[T]) loop.Source {
	return loop.WatchEach(informer, func(queue loop.Queue, object T) {
		if w := plan.Describe(object); berthv1alpha1.OptsIn(w.Template) || w.Marked() {
			queue.Add(owner.Key(w.Kind, w.GetNamespace(), w.GetName()))
		}
	})
}

func queueOwner[T metav1.Object](queue loop.Queue, object T) {
	for _, kind := range kinds {
		owner.Enqueue(queue, kind, object)
	}
}

func queueOwnerIfLabelled[T metav1.Object](queue loop.Queue, object T) {
	if plan.HasInPlaceLabel(object) {
		queueOwner(queue, object)
	}
}

func (c *caches) queueWorkloadOf(queue loop.Queue, pod *corev1.Pod) {
	if plan.HasInPlaceLabel(pod) {
		queueOwner(queue, c.dependentOf(pod))
	}
}

// dependentOf returns what a workload would control: the pod's ReplicaSet if it has a cached one, or else the pod.
func (c *caches) dependentOf(pod *corev1.Pod) metav1.Object {
	ref := apiobject.ReplicaSet.ControllerOf(pod)
	if ref == nil {
		return pod
	}
	rs, err := c.replicaSetLister.ReplicaSets(pod.Namespace).Get(ref.Name)
	if err != nil || rs.UID != ref.UID || !plan.HasInPlaceLabel(rs) {
		return pod
	}
	return rs
}

// workload returns a NotFound error for one that the cache lacks.
func (c *caches) workload(kind apiobject.Kind, key cache.ObjectName) (apiobject.Object, error) {
	switch kind {
	case apiobject.Deployment:
		return c.deployments.Deployments(key.Namespace).Get(key.Name)
	case apiobject.StatefulSet:
		return c.statefulSets.StatefulSets(key.Namespace).Get(key.Name)
	default:
		return c.daemonSets.DaemonSets(key.Namespace).Get(key.Name)
	}
}

// isServed reports whether the sync of some workload looks after the pod.
func (c *caches) isServed(pod *corev1.Pod) bool {
	dependent := c.dependentOf(pod)
	for _, kind := range kinds {
		if ref := kind.ControllerOf(dependent); ref != nil && plan.HasInPlaceLabel(pod) {
			object, err := c.workload(kind, cache.NewObjectName(pod.Namespace, ref.Name))
			return err == nil && object.GetUID() == ref.UID && plan.Describe(object).Served()
		}
	}
	return false
}

// podsByName returns the cached pods of whichever workloads have had this name.
func (c *caches) podsByName(kind apiobject.Kind, key cache.ObjectName) ([]*corev1.Pod, error) {
	if kind != apiobject.Deployment {
		return owner.Controlled(c.pods, kind, key.Namespace, key.Name)
	}
	replicaSets, err := owner.Controlled(c.replicaSets, kind, key.Namespace, key.Name)
	if err != nil {
		return nil, err
	}
	return c.podsOf(replicaSets)
}

func (c *caches) podsOf(replicaSets []*appsv1.ReplicaSet) (pods []*corev1.Pod, err error) {
	for _, rs := range replicaSets {
		own, err := owner.Controlled(c.pods, apiobject.ReplicaSet, rs.Namespace, rs.Name)
		if err != nil {
			return nil, err
		}
		pods = append(pods, own...)
	}
	return pods, nil
}
