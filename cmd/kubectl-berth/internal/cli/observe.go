package cli

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// observer reads what the controller would read for a workload. Of the image kinds, what the cluster lacks or the user
// may not read counts as absent.
type observer struct {
	*clients
	mode loadMode
	// nodeImages lists the NodeImages at its first call. The planner asks for one only if there are pods to update.
	nodeImages func() (cache.Store, error)
}

func (s *session) newObserver(ctx context.Context, mode loadMode) *observer {
	return &observer{
		clients: &s.clients,
		mode:    mode,
		nodeImages: sync.OnceValues(func() (cache.Store, error) {
			return load(ctx, s.berth.AppsV1alpha1().NodeImages(), everything, mode)
		}),
	}
}

// observation holds the objects that may belong to one workload.
type observation struct {
	revisions cache.Store
	pods      cache.Store
	// jobs is nil if the ImagePullJobs cannot be listed.
	jobs      cache.Store
	nodeImage func(name string) *v1alpha1.NodeImage

	// replicaSets is nil but for a Deployment, and states for a CloneSet that names no policy.
	replicaSets cache.Store
	states      cache.Store
}

// observe loads what every kind has.
func (o *observer) observe(ctx context.Context, namespace string, revisions, pods listFilter) (*observation, error) {
	observed := &observation{nodeImage: o.nodeImage}
	var err error
	observed.revisions, err = load(ctx, o.kube.AppsV1().ControllerRevisions(namespace), revisions, o.mode)
	if err != nil {
		return nil, err
	}
	observed.pods, err = load(ctx, o.kube.CoreV1().Pods(namespace), pods, o.mode)
	if err != nil {
		return nil, err
	}
	observed.jobs, _ = load(ctx, o.berth.AppsV1alpha1().ImagePullJobs(namespace), everything, o.mode)
	return observed, nil
}

func (o *observer) nodeImage(name string) *v1alpha1.NodeImage {
	store, err := o.nodeImages()
	if err != nil {
		return nil
	}
	item, _, _ := store.GetByKey(name)
	nodeImage, _ := item.(*v1alpha1.NodeImage)
	return nodeImage
}

// pullsOf returns nil if nothing is known of the images on nodes.
func (o *observation) pullsOf(owner metav1.Object) *preview.Pulls {
	if o.jobs == nil {
		return nil
	}
	return &preview.Pulls{
		Jobs:      controlledBy[*v1alpha1.ImagePullJob](owner, o.jobs),
		NodeImage: o.nodeImage,
	}
}

// controlledBy finds nothing in a nil store.
func controlledBy[T metav1.Object](owner metav1.Object, store cache.Store) []T {
	if store == nil {
		return nil
	}
	var objects []T
	for _, item := range store.List() {
		if object, ok := item.(T); ok && metav1.IsControlledBy(object, owner) {
			objects = append(objects, object)
		}
	}
	return objects
}
