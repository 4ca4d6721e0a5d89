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
	switch {
	case a.Kind() == reflect.Pointer && !a.IsNil() && !b.IsNil():
		return descend(path, a.Elem(), b.Elem())
	case a.Kind() == reflect.Slice && a.Len() == b.Len():
		return descendIntoItems(path, a, b)
	case a.Kind() == reflect.Struct:
		return descendIntoFields(path, a, b)
	default:
		return path
	}
}

func descendIntoItems(path string, a, b reflect.Value) string {
	for i := range a.Len() {
		if differ(a.Index(i), b.Index(i)) {
			return descend(fmt.Sprintf("%s[%d]", path, i), a.Index(i), b.Index(i))
		}
	}
	return path
}

func descendIntoFields(path string, a, b reflect.Value) string {
	for i := range a.NumField() {
		tag, serialized := a.Type().Field(i).Tag.Lookup("json")
		if !serialized || !differ(a.Field(i), b.Field(i)) {
			continue
		}
		// An inlined struct, such as a volume's source, has no name of its own.
		if name, _, _ := strings.Cut(tag, ","); name != "" {
			path += "." + name
		}
		return descend(path, a.Field(i), b.Field(i))
	}
	return path
}

func differ(a, b reflect.Value) bool {
	return !equality.Semantic.DeepEqual(a.Interface(), b.Interface())
}
