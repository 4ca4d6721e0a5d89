package inplace

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// newAbandonedRig has a drained pod that went from 1 CPU to half of one, along with a restart that never came.
// That update is abandoned, and the pod is on its way back to 1 CPU.
func newAbandonedRig(t *testing.T, policy corev1.ResourceResizeRestartPolicy) *rig {
	r := newResizeRig(t)
	r.given(func(spec *corev1.PodSpec) { spec.Containers[0].ResizePolicy = resizePolicy("cpu", policy) })
	original := r.target.Template
	r.clock.Step(time.Hour)
	r.startEdit(all(askForRestart(), setCPURequest("500m")), noGrace)
	r.aimAt("set-a", original, noGrace)
	r.target.Abandon = true
	r.startTarget()
	return r
}

// reportNoRoomToGrow shows app with half a CPU, and its latest resize as deferred.
func (r *rig) reportNoRoomToGrow() {
	r.reportResources(requesting("500m"))
	r.setCondition(corev1.PodResizePending, corev1.ConditionTrue)
	r.change(func(pod *corev1.Pod) {
		podstate.Condition(pod, corev1.PodResizePending).Reason = corev1.PodReasonDeferred
	})
}

func TestAbandonedUpdateServesWithWhatItHasIfItCannotGrowBack(t *testing.T) {
	r := newAbandonedRig(t, corev1.NotRequired)
	r.reportNoRoomToGrow()
	deferred := r.advanceTo(PhaseRestarting, "a")
	r.expectCondition(gate, corev1.ConditionFalse)

	r.clock.SetTime(deferred.NextAt)
	serving := r.advanceTo(PhaseRestarting, "a")
	r.expectCondition(gate, corev1.ConditionTrue)
	if !strings.Contains(serving.Waiting, "deferred") {
		t.Errorf("the progress is %+v", serving)
	}

	// The update goes on, and ends once the node has room.
	r.reportResources(requesting("1"))
	r.advanceTo(PhaseIdle, "a")
}

func TestPodThatCannotGrowBackServesOnceItHasItsImageBack(t *testing.T) {
	r := newResizeRig(t)
	original := r.target.Template
	r.startEdit(all(setImage("app", "b"), setCPURequest("500m")), noGrace)
	r.aimAt("set-a", original, noGrace)
	r.target.Abandon = true
	r.startTarget()
	r.reportNoRoomToGrow()

	r.clock.Step(time.Hour)
	r.advanceTo(PhaseRestarting, "a")

	r.expectCondition(gate, corev1.ConditionTrue)
}

func (r *rig) expectDrainedByADeferredResize() {
	r.Helper()
	r.clock.Step(resizePatience)
	progress := r.advanceTo(PhaseRestarting, "a")
	r.expectCondition(gate, corev1.ConditionFalse)
	if !strings.Contains(progress.Obstacle, "deferred") {
		r.Errorf("the progress is %+v", progress)
	}
}

func TestPodThatCannotGrowBackStaysDrainedIfThatWouldRestartIt(t *testing.T) {
	r := newAbandonedRig(t, corev1.RestartContainer)
	r.reportNoRoomToGrow()
	r.expectDrainedByADeferredResize()
}

func TestPodThatCannotGrowStaysDrainedWhileItHasAWayBack(t *testing.T) {
	r := newResizeRig(t)
	r.given(func(spec *corev1.PodSpec) { spec.Containers = append(spec.Containers, containerOf("logs", "a")) })
	r.reportStatuses(r.ready("app", "a"), r.ready("logs", "a"))
	r.startEdit(all(setCPURequest("2"), setImage("logs", "b")), noGrace)
	r.reportStatuses(r.ready("app", "a"), r.ready("logs", "b"))
	r.reportResizeCondition(corev1.PodResizePending, corev1.PodReasonDeferred)
	r.expectDrainedByADeferredResize()
}
