package rollout_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

func templateOf(image, cpu, note string) *corev1.PodTemplateSpec {
	template := &corev1.PodTemplateSpec{}
	template.Annotations = map[string]string{"note": note}
	template.Spec.Containers = []corev1.Container{{Name: "app", Image: image}}
	template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	return template
}

func TestWhichTemplateAPodWasMadeFrom(t *testing.T) {
	older := templateOf("web:v1", "100m", "a")
	cases := map[string]struct {
		newer, admitted *corev1.PodTemplateSpec
		reverted        bool
		wantOlder       bool
	}{
		"it has the old image": {
			newer: templateOf("web:v2", "100m", "a"), admitted: templateOf("mirror.example/web:v1", "100m", "a"),
			wantOlder: true,
		},
		"it has the old annotation": {newer: templateOf("web:v1", "100m", "b"), admitted: older, wantOlder: true},
		"it has the old resources":  {newer: templateOf("web:v1", "200m", "a"), admitted: older, wantOlder: true},
		"it has the old resources after a revert, which may be admission's doing": {
			newer: templateOf("web:v1", "200m", "a"), admitted: older, reverted: true,
		},
		"it has the resources of neither": {
			newer: templateOf("web:v1", "200m", "a"), admitted: templateOf("web:v1", "400m", "a"), wantOlder: true,
		},
		"it has the resources of neither, after a revert": {
			newer: templateOf("web:v1", "200m", "a"), admitted: templateOf("web:v1", "400m", "a"), reverted: true,
		},
		"it has the new image, and admission has doubled its CPU": {
			newer: templateOf("web:v2", "200m", "a"), admitted: templateOf("web:v2", "400m", "a"),
		},
		"it has the new annotation, and admission has doubled its CPU": {
			newer: templateOf("web:v1", "200m", "b"), admitted: templateOf("web:v1", "400m", "b"),
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{ObjectMeta: c.admitted.ObjectMeta, Spec: c.admitted.Spec}
			if got := rollout.MadeFromOlder(older, c.newer, c.reverted)(pod); got != c.wantOlder {
				t.Errorf("made from the older template: %v, want %v", got, c.wantOlder)
			}
		})
	}
}
