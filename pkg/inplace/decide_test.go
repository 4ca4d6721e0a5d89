package inplace

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// newShrunkRig has a drained pod that went from 1 CPU to half of one, along with a restart that never came.
// Its target is the way back to 1 CPU.
func newShrunkRig(t *testing.T, policy corev1.ResourceResizeRestartPolicy) *rig {
	r := newResizeRig(t)
	r.given(func(spec *corev1.PodSpec) { spec.Containers[0].ResizePolicy = resizePolicy("cpu", policy) })
	original := r.target.Template
	r.clock.Step(time.Hour)
	r.startEdit(all(askForRestart(), setCPURequest("500m")), noGrace)
	r.aimAt("set-a", original, noGrace)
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
	r := newShrunkRig(t, corev1.NotRequired)
	r.target.Abandon = true
	r.startTarget()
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

func TestWhenAPodThatCannotGrowBackStaysDrained(t *testing.T) {
	for name, c := range map[string]struct {
		policy  corev1.ResourceResizeRestartPolicy
		abandon bool
	}{
		"the update can still be abandoned":    {policy: corev1.NotRequired},
		"the resize would restart a container": {policy: corev1.RestartContainer, abandon: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newShrunkRig(t, c.policy)
			r.target.Abandon = c.abandon
			r.startTarget()
			r.reportNoRoomToGrow()
			r.clock.Step(resizePatience)

			progress := r.advanceTo(PhaseRestarting, "a")
			r.expectCondition(gate, corev1.ConditionFalse)
			if !strings.Contains(progress.Obstacle, "deferred") {
				t.Errorf("the progress is %+v", progress)
			}
		})
	}
}
