package podstate

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

// podOfEveryKind has an init container, a native sidecar and two containers, and a status for each.
func podOfEveryKind() *corev1.Pod {
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "init"}, {Name: "sidecar"}},
			Containers:     []corev1.Container{{Name: "app"}, {Name: "logs"}},
		},
		Status: corev1.PodStatus{
			InitContainerStatuses: []corev1.ContainerStatus{{Name: "init"}, {Name: "sidecar"}},
			ContainerStatuses:     []corev1.ContainerStatus{{Name: "logs"}, {Name: "app"}},
		},
	}
	pod.Spec.InitContainers[1].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return pod
}

func TestContainersAreFoundByNameInThePodItself(t *testing.T) {
	pod := podOfEveryKind()
	for name, want := range map[string]struct {
		container *corev1.Container
		status    *corev1.ContainerStatus
		field     string
	}{
		"sidecar": {
			container: &pod.Spec.InitContainers[1],
			status:    &pod.Status.InitContainerStatuses[1],
			field:     "spec.initContainers[1]",
		},
		"app": {
			container: &pod.Spec.Containers[0],
			status:    &pod.Status.ContainerStatuses[1],
			field:     "spec.containers[0]",
		},
	} {
		if Container(&pod.Spec, name) != want.container {
			t.Errorf("%s is not the pod's own container", name)
		}
		if ContainerStatus(pod, name) != want.status {
			t.Errorf("%s does not have the pod's own status", name)
		}
		if got := FieldOf(&pod.Spec, name); got != want.field {
			t.Errorf("%s is at %s, want %s", name, got, want.field)
		}
	}
}

func TestMissingContainerIsNilAndHasAnEmptyStatus(t *testing.T) {
	pod := podOfEveryKind()
	if container := Container(&pod.Spec, "missing"); container != nil {
		t.Errorf("found %v", container)
	}
	if diff := cmp.Diff(&corev1.ContainerStatus{}, ContainerStatus(pod, "missing")); diff != "" {
		t.Error(diff)
	}
}

func TestLongRunningAreTheSidecarsAndThenTheContainers(t *testing.T) {
	var names []string
	for _, container := range LongRunning(&podOfEveryKind().Spec) {
		names = append(names, container.Name)
	}
	if want := []string{"sidecar", "app", "logs"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}

func TestInitContainerWithAnotherRestartPolicyIsNoSidecar(t *testing.T) {
	if IsSidecar(&corev1.Container{RestartPolicy: new(corev1.ContainerRestartPolicyOnFailure)}) {
		t.Error("it is taken for a sidecar")
	}
}
