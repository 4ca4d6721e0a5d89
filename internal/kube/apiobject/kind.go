package apiobject

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Object is any API object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Kind is a kind of the apps.kruise.io group.
type Kind string

// The kinds that own other objects.
const (
	CloneSet         Kind = "CloneSet"
	ImagePullJob     Kind = "ImagePullJob"
	ImageListPullJob Kind = "ImageListPullJob"
)

// Is reports whether a reference names this kind, in any version.
func (k Kind) Is(apiVersion, kind string) bool {
	return kind == string(k) && strings.HasPrefix(apiVersion, v1alpha1.GroupName+"/")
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
	return *metav1.NewControllerRef(owner, v1alpha1.SchemeGroupVersion.WithKind(string(k)))
}
