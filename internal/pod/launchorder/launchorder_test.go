package launchorder

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func podOf(containers ...corev1.Container) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "web",
			UID:  "uid",
		},
		Spec: corev1.PodSpec{Containers: containers},
	}
}

// container has one priority variable for each value.
func container(name string, priorities ...string) corev1.Container {
	c := corev1.Container{Name: name}
	for _, priority := range priorities {
		c.Env = append(c.Env, corev1.EnvVar{
			Name:  "KRUISE_CONTAINER_PRIORITY",
			Value: priority,
		})
	}
	return c
}

func inListedOrder(pod *corev1.Pod) *corev1.Pod {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.LaunchPriorityAnnotation, "Ordered")
	return pod
}

// barriersOf maps the containers that have a barrier to their priorities.
func barriersOf(pod *corev1.Pod) map[string]int {
	barriers := map[string]int{}
	for _, c := range pod.Spec.Containers {
		if priority, ordered := BarrierOf(&c); ordered {
			barriers[c.Name] = priority
		}
	}
	return barriers
}

func TestContainersGetBarriersIfTheirPrioritiesDiffer(t *testing.T) {
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want map[string]int
	}{
		"no priorities need no barriers": {
			pod: podOf(container("proxy"), container("app")),
		},
		"equal priorities need no barriers": {
			pod: podOf(container("proxy", "5"), container("app", "5")),
		},
		"one container needs no barrier": {
			pod: inListedOrder(podOf(container("app"))),
		},
		"a pod without containers needs none": {
			pod: podOf(),
		},
		"a container without a priority has 0": {
			pod:  podOf(container("proxy", "5"), container("app"), container("logs", "-1")),
			want: map[string]int{"proxy": 5, "app": 0, "logs": -1},
		},
		"a priority that is no number is 0": {
			pod:  podOf(container("proxy", "high"), container("app", "1")),
			want: map[string]int{"proxy": 0, "app": 1},
		},
		"another variable gives no priority": {
			pod: podOf(container("proxy"), corev1.Container{Env: []corev1.EnvVar{{Name: "WORKERS", Value: "4"}}}),
		},
		"the last of repeated variables counts": {
			pod:  podOf(container("proxy", "1", "2"), container("app")),
			want: map[string]int{"proxy": 2, "app": 0},
		},
		"the annotation orders them as listed, whatever their variables say": {
			pod:  inListedOrder(podOf(container("proxy"), container("app", "9"), container("logs"))),
			want: map[string]int{"proxy": 0, "app": -1, "logs": -2},
		},
	} {
		t.Run(name, func(t *testing.T) {
			AddBarriers(c.pod)
			if got := barriersOf(c.pod); !maps.Equal(got, c.want) {
				t.Errorf("the barriers are %v, want %v", got, c.want)
			}
		})
	}
}

func barrierVariableOf(key string) corev1.EnvVar {
	return corev1.EnvVar{
		Name: "KRUISE_CONTAINER_BARRIER",
		ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: "web-barrier"},
			Key:                  key,
		}},
	}
}

func TestBarrierIsOneMoreVariableFromThePodsConfigMap(t *testing.T) {
	pod := podOf(container("proxy", "5"), container("app"))
	AddBarriers(pod)
	want := []corev1.EnvVar{{Name: "KRUISE_CONTAINER_PRIORITY", Value: "5"}, barrierVariableOf("p_5")}
	if diff := cmp.Diff(want, pod.Spec.Containers[0].Env); diff != "" {
		t.Error(diff)
	}
}

func TestWhatIsNoBarrier(t *testing.T) {
	otherName := barrierVariableOf("p_1")
	otherName.Name = "OTHER"
	fromField := barrierVariableOf("p_1")
	fromField.ValueFrom = &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{}}
	for name, c := range map[string]*corev1.Container{
		"a missing container":                nil,
		"a variable of another name":         {Env: []corev1.EnvVar{otherName}},
		"a variable that reads no ConfigMap": {Env: []corev1.EnvVar{{Name: "KRUISE_CONTAINER_BARRIER"}}},
		"a variable that reads a field":      {Env: []corev1.EnvVar{fromField}},
		"a key without a number":             {Env: []corev1.EnvVar{barrierVariableOf("p_high")}},
	} {
		if priority, ordered := BarrierOf(c); ordered {
			t.Errorf("%s gives priority %d", name, priority)
		}
	}
}
