package apiobject

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// VersionAtLeast compares two versions of one resource. Every version is at least "".
func VersionAtLeast(version, floor string) bool {
	if floor == "" || version == floor {
		return true
	}
	order, err := resourceversion.CompareResourceVersion(version, floor)
	return err == nil && order >= 0
}

// IfUnchanged deletes an object only as it was read.
func IfUnchanged(object metav1.Object) metav1.DeleteOptions {
	options := IfSame(object)
	options.Preconditions.ResourceVersion = new(object.GetResourceVersion())
	return options
}

// IfSame deletes an object in any version, but not a successor of its name.
func IfSame(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID())}}
}
