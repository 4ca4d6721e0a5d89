package inplace

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// newOrderedRig is newRig with a second container, late, that starts once app is ready.
func newOrderedRig(t *testing.T) *rig {
	r := newRig(t)
	r.given(func(spec *corev1.PodSpec) { spec.Containers = append(spec.Containers, containerOf("late", "a")) })
	r.change(func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{v1alpha1.LaunchPriorityAnnotation: "Ordered"}
		launchorder.AddBarriers(pod)
	})
	return r
}

// unready is the status of a container that has one instance for each image.
func (r *rig) unready(container, image string) corev1.ContainerStatus {
	return r.running(container, "instance of "+image, image)
}

func (r *rig) ready(container, image string) corev1.ContainerStatus {
	status := r.unready(container, image)
	status.Ready = true
	return status
}

func (r *rig) expectLateImage(want string) {
	r.Helper()
	if got := r.pod.Spec.Containers[1].Image; got != want {
		r.Fatalf("the late container has image %s, want %s", got, want)
	}
}

func TestBatchesFollowLaunchPriorityThroughASecondUpdate(t *testing.T) {
	r := newOrderedRig(t)
	r.reportStatuses(r.ready("app", "a"), r.unready("late", "a"))
	r.advanceTo(PhaseIdle, "a")

	r.startEdit(all(setImage("app", "b"), setImage("late", "b")), noGrace)
	r.reportStatuses(r.unready("app", "b"), r.unready("late", "a"))
	r.advanceTo(PhaseRestarting, "b")
	r.expectLateImage("a")

	// Further updates neither drop the late container's image nor let it go ahead.
	r.startEdit(setLabel("other", "x"), noGrace)
	r.startEdit(setImage("app", "c"), noGrace)
	r.reportStatuses(r.unready("app", "c"), r.unready("late", "a"))
	r.advanceTo(PhaseRestarting, "c")
	r.expectLateImage("a")

	r.reportStatuses(r.ready("app", "c"), r.unready("late", "a"))
	r.advanceTo(PhaseRestarting, "c")
	r.expectLateImage("b")

	r.reportStatuses(r.ready("app", "c"), r.unready("late", "b"))
	r.advanceTo(PhaseIdle, "c")
	r.expectLateImage("b")
}
