package inplace

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func cpu(request, limit string) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse(limit), "memory": resource.MustParse("1Gi")}}
	if request != "" {
		r.Requests = corev1.ResourceList{"cpu": resource.MustParse(request)}
	}
	return r
}

func TestWhatAChangeDoes(t *testing.T) {
	base := templateOf("a")
	base.Spec.InitContainers = []corev1.Container{
		{Name: "init", Image: "a", Resources: cpu("", "1")},
		{Name: "side", Image: "a", Resources: cpu("", "1"), RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
	}
	base.Spec.Containers[0].Resources = cpu("", "1")
	base.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: "memory", RestartPolicy: corev1.RestartContainer}}
	base.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: "V", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['version']"}}},
		{Name: "CPU", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.cpu"}}},
	}
	type template = corev1.PodTemplateSpec
	app := func(t *template) *corev1.Container { return &t.Spec.Containers[0] }
	for _, c := range []struct {
		want string
		edit func(*template)
	}{
		{"[] false ", func(t *template) { app(t).Resources.Limits["memory"] = resource.MustParse("1073741824") }},
		{"[app] false ", func(t *template) { t.Labels["version"], app(t).Image = "b", "b" }},
		{"[app] false spec.containers[0].env[0]", func(t *template) { delete(t.Labels, "version") }},
		{"[side app] false metadata.annotations['berth.dev/restarted-at']", func(t *template) { t.Annotations = map[string]string{"berth.dev/restarted-at": ""} }},
		{"[side] false ", func(t *template) { t.Spec.InitContainers[1].Image = "b" }},
		{"[] true ", func(t *template) { t.Spec.InitContainers[1].Resources = cpu("", "2") }},
		{"[app] true ", func(t *template) { app(t).Resources.Limits["memory"] = resource.MustParse("2Gi") }},
		{"[app] true ", func(t *template) { app(t).Resources, app(t).Image = cpu("", "2"), "b" }},
		{"no: spec.containers[0].env[1]", func(t *template) { app(t).Resources = cpu("", "2") }},
		{"no: spec.containers[0].resources", func(t *template) { app(t).Resources = cpu("500m", "1") }},
		{"no: spec.containers[0].resources.limits", func(t *template) { app(t).Resources.Limits = nil }},
		{"no: spec.initContainers[0].resources.limits", func(t *template) { t.Spec.InitContainers[0].Resources = cpu("", "2") }},
		{"no: spec.initContainers[0].image", func(t *template) { t.Spec.InitContainers[0].Image = "b" }},
		{"no: spec.containers[0].name", func(t *template) { app(t).Name = "other" }},
		{"no: spec.containers", func(t *template) { t.Spec.Containers = append(t.Spec.Containers, corev1.Container{}) }},
		{"no: spec.hostNetwork", func(t *template) { t.Spec.HostNetwork = true }},
	} {
		to := base.DeepCopy()
		c.edit(to)
		change, err := DefaultChange(base, to)
		effect := change.EffectOn(&corev1.Pod{ObjectMeta: base.ObjectMeta, Spec: base.Spec}, to)
		got := fmt.Sprint(effect.Restarts, " ", effect.Resizes, " ", effect.NeedsDaemon)
		if refusal, ok := errors.AsType[*NotInPlaceError](err); ok {
			got = "no: " + refusal.Field
		}
		if got != c.want {
			t.Errorf("got %q (%v), want %q", got, err, c.want)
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
