// Package caches builds the controller binary's informer factories, which hold no more than Berth reads.
package caches

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/clonesetplan"
	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
)

// Berth returns the factory for Berth's kinds.
func Berth(client versioned.Interface) externalversions.SharedInformerFactory {
	return externalversions.NewSharedInformerFactoryWithOptions(client, 0,
		externalversions.WithTransform(Trim), externalversions.WithTweakListOptions(current("")))
}

// Kube returns the factory for built-in kinds.
func Kube(client kubernetes.Interface) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(Trim), informers.WithTweakListOptions(current("")))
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

// Trim drops from an object, in place, what no controller reads.
func Trim(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	if r, ok := object.(*appsv1.ControllerRevision); ok && clonesetplan.Kind.ControllerOf(r) == nil {
		r.Data, r.Annotations = runtime.RawExtension{}, nil
	}
	if pod, ok := object.(*corev1.Pod); ok {
		trimPod(pod)
	}
	if node, ok := object.(*corev1.Node); ok {
		return trimNode(node), nil
	}
	return object, nil
}

// trimPod drops the bulk that no decision reads. Berth only patches single fields, so it cannot write the loss back.
func trimPod(pod *corev1.Pod) {
	spec := &pod.Spec
	spec.Affinity, spec.Tolerations, spec.NodeSelector, spec.TopologySpreadConstraints, spec.SecurityContext = nil, nil, nil, nil, nil
	if spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil }); len(spec.Volumes) == 0 {
		spec.Volumes = nil
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Command, c.Args, c.EnvFrom, c.Ports, c.VolumeMounts, c.SecurityContext = nil, nil, nil, nil, nil, nil
			c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle = nil, nil, nil, nil
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			statuses[i].VolumeMounts, statuses[i].User = nil, nil
		}
	}
}

// trimNode keeps what decides whether a node is asked to pull.
func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{ObjectMeta: node.ObjectMeta}
	trimmed.Annotations = nil
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady || c.Type == corev1.NodeDiskPressure {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, corev1.NodeCondition{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime})
		}
	}
	return trimmed
}
