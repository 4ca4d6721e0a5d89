package cli

import (
	"context"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// observer reads what the controller would read for a set. Of the image kinds, what the user may not read counts as
// absent.
type observer struct {
	kube  kubernetes.Interface
	berth versioned.Interface
	mode  loadMode
	// nodeImages lists the NodeImages at its first call. The planner asks for one only if there are pods to update.
	nodeImages func() (cache.Store, error)
}

func (s *session) newObserver(ctx context.Context, mode loadMode) *observer {
	return &observer{
		kube:  s.kube,
		berth: s.berth,
		mode:  mode,
		nodeImages: sync.OnceValues(func() (cache.Store, error) {
			return load(ctx, s.berth.AppsV1alpha1().NodeImages(), "", mode)
		}),
	}
}

// observation holds the objects that may belong to one set.
type observation struct {
	revisions cache.Store
	pods      cache.Store
	// jobs is nil if the ImagePullJobs cannot be listed.
	jobs      cache.Store
	nodeImage func(name string) *v1alpha1.NodeImage
}

func (o *observer) observe(ctx context.Context, set *v1alpha1.CloneSet) (*observation, error) {
	revisions, err := load(ctx, o.kube.AppsV1().ControllerRevisions(set.Namespace), revision.HashLabel, o.mode)
	if err != nil {
		return nil, err
	}
	pods, err := load(ctx, o.kube.CoreV1().Pods(set.Namespace), podSelector(set), o.mode)
	if err != nil {
		return nil, err
	}
	jobs, _ := load(ctx, o.berth.AppsV1alpha1().ImagePullJobs(set.Namespace), "", o.mode)
	return &observation{
		revisions: revisions,
		pods:      pods,
		jobs:      jobs,
		nodeImage: o.nodeImage,
	}, nil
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

// podSelector takes the spec's selector, since the status of a new set has none yet. Without a valid one it selects
// all pods.
func podSelector(set *v1alpha1.CloneSet) string {
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err != nil {
		return ""
	}
	return selector.String()
}

// snapshot returns the set with the objects that it controls at this moment.
func (o *observation) snapshot(set *v1alpha1.CloneSet) preview.Snapshot {
	snapshot := preview.Snapshot{
		Set:       set,
		Revisions: controlledBy[*appsv1.ControllerRevision](set, o.revisions),
		Pods:      controlledBy[*corev1.Pod](set, o.pods),
	}
	if o.jobs != nil {
		snapshot.Pulls = &preview.Pulls{
			Jobs:      controlledBy[*v1alpha1.ImagePullJob](set, o.jobs),
			NodeImage: o.nodeImage,
		}
	}
	return snapshot
}

func controlledBy[T metav1.Object](set *v1alpha1.CloneSet, store cache.Store) []T {
	var objects []T
	for _, item := range store.List() {
		if object, ok := item.(T); ok && metav1.IsControlledBy(object, set) {
			objects = append(objects, object)
		}
	}
	return objects
}

func (s *session) readHistory(ctx context.Context, set *v1alpha1.CloneSet) (revision.History, error) {
	revisions, err := load(ctx, s.kube.AppsV1().ControllerRevisions(set.Namespace), revision.HashLabel, listOnce)
	if err != nil {
		return nil, err
	}
	return decodeHistory(controlledBy[*appsv1.ControllerRevision](set, revisions)), nil
}

func decodeHistory(objects []*appsv1.ControllerRevision) revision.History {
	var revisions []*revision.Revision
	for _, object := range objects {
		revisions = append(revisions, revision.Decode(object))
	}
	return revision.NewHistory(revisions...)
}
