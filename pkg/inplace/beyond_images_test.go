package inplace

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func resizeRig(t *testing.T) *rig {
	r := newRig(t)
	r.prepare(func(spec *corev1.PodSpec) { spec.Containers[0].Resources = cpu("1", "4") })
	return r
}

func toCPU(request string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Resources = cpu(request, "4") }
}

func (r *rig) reportResources() {
	r.report("x", "a")
	r.change(func(pod *corev1.Pod) { pod.Status.ContainerStatuses[0].Resources = &pod.Spec.Containers[0].Resources })
}

func TestResizeStaysInService(t *testing.T) {
	r := resizeRig(t)
	r.startEdit(toCPU("2"), time.Hour)
	r.report("x", "a")
	r.change(func(pod *corev1.Pod) { pod.Status.ContainerStatuses[0].Resources = new(cpu("1", "4")) })
	r.expect(PhaseRestarting, "a")
	if !podstate.Is(r.pod, gate, corev1.ConditionTrue) || !podstate.Is(r.pod, corev1.PodReady, corev1.ConditionTrue) || r.pod.Spec.Containers[0].Resources.Requests.Cpu().Value() != 2 {
		t.Errorf("the pod is %+v", r.pod)
	}
	r.reportResources()
	r.expect(PhaseIdle, "a")
}

func TestResizeObstacles(t *testing.T) {
	for reason, after := range map[string]time.Duration{corev1.PodReasonInfeasible: 0, corev1.PodReasonDeferred: 5 * time.Minute} {
		r := resizeRig(t)
		r.startEdit(toCPU("2"), 0)
		r.report("x", "a")
		r.change(func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses[0].Resources = new(cpu("1", "4"))
			podstate.SetCondition(pod, corev1.PodCondition{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: reason}, r.clock.Now())
		})
		if progress := r.expect(PhaseRestarting, "a"); after > 0 && (progress.Obstacle != "" || progress.NextAt.Sub(r.clock.Now()) != after) {
			t.Errorf("%s at first gives %+v", reason, progress)
		}
		r.clock.Step(after)
		if progress := r.expect(PhaseRestarting, "a"); !strings.Contains(progress.Obstacle, strings.ToLower(reason)) {
			t.Errorf("%s gives %+v", reason, progress)
		}
	}
}

func TestClusterWithoutResizeIsAnObstacleThatARevertLifts(t *testing.T) {
	r := resizeRig(t)
	r.resizeError = apierrors.NewGenericServerResponse(404, "patch", schema.GroupResource{}, "", "", 0, false)
	if progress := r.startEdit(toCPU("2"), 0); !strings.Contains(progress.Obstacle, "does not resize") || progress.Due {
		t.Fatalf("got %+v", progress)
	}
	r.startEdit(toCPU("1"), 0)
	r.expect(PhaseIdle, "a")
}

func restartAt(value string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, v1alpha1.RestartedAtAnnotation, value)
	}
}

func (r *rig) expectStops(want ...string) {
	r.Helper()
	if got := ContainersToStop(r.pod); !slices.Equal(got, want) {
		r.Fatalf("the daemon would stop %v, want %v", got, want)
	}
}

func TestRestartNamesOneInstanceAfterTheGracePeriod(t *testing.T) {
	r := newRig(t)
	next := r.startEdit(restartAt("1"), time.Minute).NextAt
	r.expectStops()
	r.clock.SetTime(next)
	giveUpAt := r.expect(PhaseRestarting, "a").NextAt
	r.expectStops("app")
	r.clock.SetTime(giveUpAt)
	if obstacle := r.expect(PhaseRestarting, "a").Obstacle; !strings.Contains(obstacle, "daemon") {
		t.Errorf("the obstacle is %q", obstacle)
	}
	r.report("y", "a")
	r.expectStops()
	r.expect(PhaseIdle, "a")
	if _, left := r.pod.Labels[v1alpha1.RestartingLabel]; left {
		t.Error("the daemon's label stays")
	}
}

func TestNewImageMakesTheOnlyRestart(t *testing.T) {
	r := newRig(t)
	r.startEdit(func(t *corev1.PodTemplateSpec) {
		restartAt("1")(t)
		t.Spec.Containers[0].Image = "b"
	}, 0)
	r.expectStops()
	// If the image goes back before the kubelet acts, the restart is still owed.
	r.startEdit(func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "a" }, 0)
	r.expectStops("app")
}

func TestRestartSurvivesLostAnnotations(t *testing.T) {
	r := newRig(t)
	r.startEdit(restartAt("1"), 0)
	r.change(func(pod *corev1.Pod) { delete(pod.Annotations, stateKey) })
	r.expect(PhaseRestarting, "a")
	r.expectStops("app")
}

func TestNoDrainContainerRestartsInService(t *testing.T) {
	r := newRig(t)
	r.target.NoDrain = []string{"app"}
	r.startEdit(func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "b" }, time.Hour)
	if r.expect(PhaseRestarting, "b"); !podstate.Is(r.pod, gate, corev1.ConditionTrue) {
		t.Error("the gate closed")
	}
}

func TestBatchesFollowLaunchPriorityThroughASecondUpdate(t *testing.T) {
	r := newRig(t)
	r.prepare(func(spec *corev1.PodSpec) {
		spec.Containers = append(spec.Containers, corev1.Container{Name: "late", Image: "a"})
	})
	r.change(func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{v1alpha1.LaunchPriorityAnnotation: "Ordered"}
		launchorder.AddBarriers(pod)
	})
	// runs has the kubelet report these images, and checks the spec's after the next step.
	runs := func(first, second string, ready bool, want string) {
		t.Helper()
		r.report(first, first)
		r.change(func(pod *corev1.Pod) {
			late := pod.Status.ContainerStatuses[0]
			late.Name, late.ContainerID, late.Image = "late", second, second
			pod.Status.ContainerStatuses[0].Ready = ready
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, late)
		})
		result, err := r.Advance(t.Context(), r.pod, r.target)
		if got := fmt.Sprint(r.image(), r.pod.Spec.Containers[1].Image, " ", result.Phase); err != nil || got != want {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
	}
	runs("a", "a", true, "aa Idle")
	r.startEdit(func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image, t.Spec.Containers[1].Image = "b", "b" }, 0)
	runs("b", "a", false, "ba Restarting")
	r.startEdit(func(t *corev1.PodTemplateSpec) { t.Labels["other"] = "x" }, 0)
	r.startEdit(func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "c" }, 0)
	runs("c", "a", false, "ca Restarting")
	runs("c", "a", true, "cb Restarting")
	runs("c", "b", true, "cb Idle")
}
