package apiobject

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Object is any API object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Kind is a kind of the groups apps.kruise.io and apps.
type Kind string

// The kinds that own other objects.
const (
	CloneSet         Kind = "CloneSet"
	ImagePullJob     Kind = "ImagePullJob"
	ImageListPullJob Kind = "ImageListPullJob"

	Deployment  Kind = "Deployment"
	ReplicaSet  Kind = "ReplicaSet"
	StatefulSet Kind = "StatefulSet"
	DaemonSet   Kind = "DaemonSet"
)

// BuiltInWorkloads are the kinds that can opt in to updates in place.
var BuiltInWorkloads = []Kind{Deployment, StatefulSet, DaemonSet}

// HasBuiltInWorkload reports whether one of BuiltInWorkloads controls the object.
func HasBuiltInWorkload(object metav1.Object) bool {
	return slices.ContainsFunc(BuiltInWorkloads, func(kind Kind) bool { return kind.ControllerOf(object) != nil })
}

// IsBuiltIn reports whether the kind is one of Kubernetes' own.
func (k Kind) IsBuiltIn() bool {
	return k == Deployment || k == ReplicaSet || k == StatefulSet || k == DaemonSet
}

func (k Kind) groupVersion() schema.GroupVersion {
	if k.IsBuiltIn() {
		return appsv1.SchemeGroupVersion
	}
	return v1alpha1.SchemeGroupVersion
}

// Is reports whether a reference names this kind, in any version.
func (k Kind) Is(apiVersion, kind string) bool {
	return kind == string(k) && strings.HasPrefix(apiVersion, k.groupVersion().Group+"/")
}

// ControllerOf returns the object's controller reference if it is of this kind, else nil.
func (k Kind) ControllerOf(object metav1.Object) *metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil && k.Is(ref.APIVersion, ref.Kind) {
		return ref
	}
	return nil
}

// ControllerRef is the reference that an owner of this kind gives its objects.
func (k Kind) ControllerRef(owner metav1.Object) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, k.groupVersion().WithKind(string(k)))
}
