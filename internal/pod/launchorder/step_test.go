package launchorder

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// launching is a pod whose containers start in the order proxy (2), app and cache (1), logs (0).
func launching(statuses ...corev1.ContainerStatus) *corev1.Pod {
	pod := podOf(container("app", "1"), container("proxy", "2"), container("logs"), container("cache", "1"))
	AddBarriers(pod)
	pod.Status.ContainerStatuses = statuses
	return pod
}

func started(name string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name:        name,
		ContainerID: name + "-first",
	}
}

func ready(name string) corev1.ContainerStatus {
	status := started(name)
	status.Ready = true
	return status
}

func reached(level string) map[string]string {
	return map[string]string{v1alpha1.LaunchProgressAnnotation: level}
}

func completedAt(level string) map[string]string {
	annotations := reached(level)
	annotations[v1alpha1.LaunchCompletedAnnotation] = "true"
	return annotations
}

func annotated(pod *corev1.Pod, annotations map[string]string) *corev1.Pod {
	pod.Annotations = annotations
	return pod
}

// launchingAboveZero is a pod whose containers start in the order proxy (2), app (1).
func launchingAboveZero(statuses ...corev1.ContainerStatus) *corev1.Pod {
	pod := podOf(container("proxy", "2"), container("app", "1"))
	AddBarriers(pod)
	pod.Status.ContainerStatuses = statuses
	return pod
}

func withInjectedContainer(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Containers = append(pod.Spec.Containers, container("injected"))
	pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, started("injected"))
	return pod
}

func TestEachStepLetsTheNextPriorityStart(t *testing.T) {
	for name, c := range map[string]struct {
		pod             *corev1.Pod
		wantKeys        []string
		wantAnnotations map[string]string
	}{
		"the highest priority starts first": {
			pod:             launching(),
			wantKeys:        []string{"p_2"},
			wantAnnotations: reached("2"),
		},
		"the next starts once that is ready": {
			pod:             annotated(launching(ready("proxy")), reached("2")),
			wantKeys:        []string{"p_1", "p_2"},
			wantAnnotations: reached("1"),
		},
		"the lowest completes the launch": {
			pod:             annotated(launching(ready("proxy"), ready("app"), ready("cache")), reached("1")),
			wantKeys:        []string{"p_0", "p_1", "p_2"},
			wantAnnotations: completedAt("0"),
		},
		"the lowest need not be 0": {
			pod:             annotated(launchingAboveZero(ready("proxy")), reached("2")),
			wantKeys:        []string{"p_1", "p_2"},
			wantAnnotations: completedAt("1"),
		},
		"after a wipe of the annotations, a container that has started keeps its key": {
			pod:             launching(started("proxy"), started("app")),
			wantKeys:        []string{"p_1", "p_2"},
			wantAnnotations: reached("1"),
		},
		"after a wipe of the annotations, a ready pod is complete": {
			pod:             launching(ready("proxy"), ready("app"), ready("cache"), ready("logs")),
			wantKeys:        []string{"p_0", "p_1", "p_2"},
			wantAnnotations: completedAt("0"),
		},
		"a garbled annotation counts as none": {
			pod:             annotated(launching(), reached("garbled")),
			wantKeys:        []string{"p_2"},
			wantAnnotations: reached("2"),
		},
		"a container without a barrier has no say": {
			pod:             withInjectedContainer(launching()),
			wantKeys:        []string{"p_2"},
			wantAnnotations: reached("2"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			step := Next(c.pod)
			if step == nil {
				t.Fatal("no step is due")
			}
			if keys := slices.Sorted(maps.Keys(step.Barrier.Data)); !slices.Equal(keys, c.wantKeys) {
				t.Errorf("the barrier has the keys %v, want %v", keys, c.wantKeys)
			}
			if !maps.Equal(step.Annotations, c.wantAnnotations) {
				t.Errorf("the annotations are %v, want %v", step.Annotations, c.wantAnnotations)
			}
		})
	}
}

func TestWhenNoStepIsDue(t *testing.T) {
	completed := map[string]string{v1alpha1.LaunchCompletedAnnotation: "true"}
	for name, pod := range map[string]*corev1.Pod{
		"the pod has no barriers":          podOf(container("proxy"), container("app")),
		"a container is not ready yet":     annotated(launching(started("proxy")), reached("2")),
		"one of two equals is not ready":   annotated(launching(ready("proxy"), ready("app")), reached("1")),
		"a higher priority turned unready": annotated(launching(started("proxy")), reached("1")),
		"the launch is complete":           annotated(launching(), completed),
	} {
		if step := Next(pod); step != nil {
			t.Errorf("%s, yet a step to %v is due", name, step.Annotations)
		}
	}
}

func TestBarrierBelongsToItsPod(t *testing.T) {
	want := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: "web-barrier",
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "v1",
				Kind:       "Pod",
				Name:       "web",
				UID:        "uid",
			}},
		},
		Data: map[string]string{"p_2": "true"},
	}
	if diff := cmp.Diff(want, Next(launching()).Barrier); diff != "" {
		t.Error(diff)
	}
}
