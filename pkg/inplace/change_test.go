package inplace

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestDiffNamesTheFieldThatForbidsIt(t *testing.T) {
	base := templateOf("a")
	base.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "a"}}
	base.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"memory": resource.MustParse("1Gi")}
	base.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "V", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['version']"},
	}}}
	type template = corev1.PodTemplateSpec
	for _, c := range []struct {
		field string
		edit  func(*template)
	}{
		{"", func(t *template) { t.Spec.Containers[0].Resources.Limits["memory"] = resource.MustParse("1073741824") }},
		{"", func(t *template) { t.Labels["version"], t.Spec.Containers[0].Image = "b", "b" }},
		{"spec.containers[0].env[0]", func(t *template) { t.Labels["version"] = "b" }},
		{"spec.containers[0].name", func(t *template) { t.Spec.Containers[0].Name = "other" }},
		{"spec.containers[0].resources.limits", func(t *template) { t.Spec.Containers[0].Resources.Limits = nil }},
		{"spec.containers", func(t *template) { t.Spec.Containers = append(t.Spec.Containers, corev1.Container{}) }},
		{"spec.initContainers[0].image", func(t *template) { t.Spec.InitContainers[0].Image = "b" }},
		{"spec.hostNetwork", func(t *template) { t.Spec.HostNetwork = true }},
	} {
		to, field := base.DeepCopy(), ""
		c.edit(to)
		_, err := DefaultChange(base, to)
		if refusal, ok := errors.AsType[*NotInPlaceError](err); ok {
			field = refusal.Field
		}
		if field != c.field {
			t.Errorf("got %v, want field %q", err, c.field)
		}
	}
}

func TestMetadataSurvivesParkingAndKeepsForeignEntries(t *testing.T) {
	from, to := templateOf("a"), templateOf("a")
	from.Annotations, from.Finalizers = map[string]string{"gone": "1", "same": "1"}, []string{"a/gone"}
	to.Annotations, to.Finalizers = map[string]string{"new": "", "same": "1"}, []string{"a/new"}
	change, err := DefaultChange(from, to)
	var record graceRecord
	if err := errors.Join(err, record.park(change)); err != nil {
		t.Fatal(err)
	}
	change, _ = record.parked()

	pod, want := &corev1.Pod{}, &corev1.Pod{}
	pod.Annotations, pod.Finalizers = map[string]string{"gone": "1", "same": "edited", "foreign": "1"}, []string{"a/gone", "b/foreign"}
	want.Annotations, want.Finalizers = map[string]string{"new": "", "same": "edited", "foreign": "1"}, []string{"b/foreign", "a/new"}
	want.Labels = map[string]string{}
	change.ApplyTo(pod)
	if diff := cmp.Diff(want.ObjectMeta, pod.ObjectMeta); diff != "" {
		t.Error(diff)
	}
}
