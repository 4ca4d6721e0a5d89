// Package caches builds the controller binary's informer factories, which hold no more than Berth reads.
package caches

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/trim"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
)

// Berth returns the factory for Berth's kinds.
func Berth(client versioned.Interface) externalversions.SharedInformerFactory {
	return externalversions.NewSharedInformerFactoryWithOptions(client, 0,
		externalversions.WithTransform(trim.Object), externalversions.WithTweakListOptions(current("")))
}

// Kube returns the factory for built-in kinds.
func Kube(client kubernetes.Interface) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(trim.Object), informers.WithTweakListOptions(current("")))
}

// NarrowToCloneSets limits the factory's pods, claims and revisions to those that may be a CloneSet's.
func NarrowToCloneSets(factory informers.SharedInformerFactory) {
	factory.InformerFor(&corev1.Pod{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, resync, cache.Indexers{}, current(v1alpha1.InstanceIDLabel))
	})
	factory.InformerFor(&corev1.PersistentVolumeClaim{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return coreinformers.NewFilteredPersistentVolumeClaimInformer(client, metav1.NamespaceAll, resync, cache.Indexers{}, current(v1alpha1.InstanceIDLabel))
	})
	factory.InformerFor(&appsv1.ControllerRevision{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return appsinformers.NewFilteredControllerRevisionInformer(client, metav1.NamespaceAll, resync, cache.Indexers{}, current(revision.HashLabel))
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
