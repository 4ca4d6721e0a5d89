// Package caches builds the controller binary's informer factories, which hold no more than Berth reads.
package caches

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/trim"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
	rolloutsversioned "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned"
	rolloutsinformers "github.com/berth-project/berth/pkg/client/rollouts/informers/externalversions"
)

// Berth returns the factory for the kinds that Berth shares with OpenKruise.
func Berth(client versioned.Interface) externalversions.SharedInformerFactory {
	return externalversions.NewSharedInformerFactoryWithOptions(client, 0,
		externalversions.WithTransform(new(trim.Sharer).Object), externalversions.WithTweakListOptions(current("")))
}

// Rollouts returns the factory for RolloutStates and RolloutPolicies.
func Rollouts(client rolloutsversioned.Interface) rolloutsinformers.SharedInformerFactory {
	return rolloutsinformers.NewSharedInformerFactoryWithOptions(client, 0,
		rolloutsinformers.WithTransform(trim.Object), rolloutsinformers.WithTweakListOptions(current("")))
}

// Kube returns a factory for built-in kinds.
func Kube(client kubernetes.Interface) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithTransform(new(trim.Sharer).Object), informers.WithTweakListOptions(current("")))
}

// NarrowToCloneSets limits the factory's pods, claims and revisions to those that may be a CloneSet's.
func NarrowToCloneSets(factory informers.SharedInformerFactory) {
	narrow(factory, &corev1.Pod{}, coreinformers.NewFilteredPodInformer, v1alpha1.InstanceIDLabel)
	narrow(factory, &corev1.PersistentVolumeClaim{}, coreinformers.NewFilteredPersistentVolumeClaimInformer,
		v1alpha1.InstanceIDLabel)
	narrow(factory, &appsv1.ControllerRevision{}, appsinformers.NewFilteredControllerRevisionInformer,
		revision.HashLabel)
}

// NarrowToWorkloads limits the factory's pods, ReplicaSets and revisions to those of workloads that have opted in.
// A selector cannot ask for either of two labels, so this takes another factory than NarrowToCloneSets.
// Nor can it look into a pod template, so the workloads themselves are only trimmed.
func NarrowToWorkloads(factory informers.SharedInformerFactory) {
	const label = berthv1alpha1.InPlaceLabel
	narrow(factory, &corev1.Pod{}, coreinformers.NewFilteredPodInformer, label)
	narrow(factory, &appsv1.ReplicaSet{}, appsinformers.NewFilteredReplicaSetInformer, label)
	narrow(factory, &appsv1.ControllerRevision{}, appsinformers.NewFilteredControllerRevisionInformer, label)
}

// newFilteredInformer is the generated constructor of a namespaced kind's informer.
type newFilteredInformer func(
	client kubernetes.Interface, namespace string, resync time.Duration, indexers cache.Indexers,
	tweak internalinterfaces.TweakListOptionsFunc,
) cache.SharedIndexInformer

// narrow has the factory hold, of the example's kind, only the objects with a label.
func narrow(factory informers.SharedInformerFactory, example runtime.Object, build newFilteredInformer, label string) {
	factory.InformerFor(example, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return build(client, metav1.NamespaceAll, resync, cache.Indexers{}, current(label))
	})
}

// current selects by label. It also refuses a first list of any age, which could lack
// the previous leader's last writes.
func current(labelSelector string) func(*metav1.ListOptions) {
	return func(options *metav1.ListOptions) {
		options.LabelSelector = labelSelector
		if options.ResourceVersion == "0" && !options.AllowWatchBookmarks {
			options.ResourceVersion = ""
		}
	}
}
