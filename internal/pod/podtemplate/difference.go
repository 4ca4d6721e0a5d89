package podtemplate

import (
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// FirstDifference returns the path of the first field in which the specs differ, such as
// spec.containers[0].env[1].value, or "" if they are equal.
func FirstDifference(a, b *corev1.PodSpec) string {
	if equality.Semantic.DeepEqual(a, b) {
		return ""
	}
	return descend("spec", reflect.ValueOf(a), reflect.ValueOf(b))
}

// descend follows two unequal values as deep as their JSON names go.
func descend(path string, a, b reflect.Value) string {
	differ := func(x, y reflect.Value) bool { return !equality.Semantic.DeepEqual(x.Interface(), y.Interface()) }
	switch {
	case a.Kind() == reflect.Pointer && !a.IsNil() && !b.IsNil():
		return descend(path, a.Elem(), b.Elem())
	case a.Kind() == reflect.Slice && a.Len() == b.Len():
		for i := range a.Len() {
			if differ(a.Index(i), b.Index(i)) {
				return descend(fmt.Sprintf("%s[%d]", path, i), a.Index(i), b.Index(i))
			}
		}
	case a.Kind() == reflect.Struct:
		for i := range a.NumField() {
			tag, serialized := a.Type().Field(i).Tag.Lookup("json")
			if !serialized || !differ(a.Field(i), b.Field(i)) {
				continue
			}
			if name, _, _ := strings.Cut(tag, ","); name != "" {
				path += "." + name
			}
			return descend(path, a.Field(i), b.Field(i))
		}
	}
	return path
}
