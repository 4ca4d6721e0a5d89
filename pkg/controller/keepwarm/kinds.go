package keepwarm

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/reconcile/loop"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
)

// workload is one of any kind.
type workload struct {
	apiobject.Object
	kind apiobject.Kind
	// spec is that of its pods; nil if it cannot be decoded.
	spec *corev1.PodSpec
}

// asks reports whether a workload has the annotation, with any value but "false".
func asks(object apiobject.Object) bool {
	value, found := object.GetAnnotations()[berthv1alpha1.KeepWarmAnnotation]
	return found && value != "false"
}

// kind is the controller's access to the workloads of one kind.
type kind struct {
	name   apiobject.Kind
	source loop.Source
	// get returns nil for one that the cache lacks.
	get      func(cache.ObjectName) *workload
	memories *owner.Memories[memory]
}

func kindsOf(config Config) []kind {
	kinds := []kind{
		newKind(apiobject.Deployment, appsinformers.ToTypedDeploymentInformer(config.Deployments).TypedInformer(),
			func(d *appsv1.Deployment) *corev1.PodSpec { return &d.Spec.Template.Spec }),
		newKind(apiobject.StatefulSet, appsinformers.ToTypedStatefulSetInformer(config.StatefulSets).TypedInformer(),
			func(s *appsv1.StatefulSet) *corev1.PodSpec { return &s.Spec.Template.Spec }),
		newKind(apiobject.DaemonSet, appsinformers.ToTypedDaemonSetInformer(config.DaemonSets).TypedInformer(),
			func(d *appsv1.DaemonSet) *corev1.PodSpec { return &d.Spec.Template.Spec }),
	}
	if config.CloneSets == nil {
		return kinds
	}
	cloneSets := berthinformers.ToTypedCloneSetInformer(config.CloneSets).TypedInformer()
	return append(kinds, newKind(apiobject.CloneSet, cloneSets, podSpecOfCloneSet))
}

func podSpecOfCloneSet(set *v1alpha1.CloneSet) *corev1.PodSpec {
	if set.Spec.DecodeError != "" {
		return nil
	}
	return &set.Spec.Template.Spec
}

type cachedObject interface {
	cache.Object
	apiobject.Object
}

func newKind[T cachedObject](
	name apiobject.Kind, informer cache.TypedSharedIndexInformer[T], specOf func(T) *corev1.PodSpec,
) kind {
	enqueue := func(queue loop.Queue, object T) {
		if asks(object) {
			queue.Add(keyOf(name, object.GetNamespace(), object.GetName()))
		}
	}
	get := func(key cache.ObjectName) *workload {
		stored, _, _ := informer.GetStore().GetByKey(key.String()) // a cache's only answer is whether it has it
		if object, found := stored.(T); found {
			return &workload{Object: object, kind: name, spec: specOf(object)}
		}
		return nil
	}
	return kind{name: name, source: loop.WatchEach(informer, enqueue), get: get, memories: &owner.Memories[memory]{}}
}

// keyOf returns a key such as Deployment/web.
func keyOf(kind apiobject.Kind, namespace, name string) cache.ObjectName {
	return cache.NewObjectName(namespace, string(kind)+"/"+name)
}
