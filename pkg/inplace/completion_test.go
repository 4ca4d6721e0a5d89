package inplace

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestInstanceOfASupersededImageDoesNotComplete(t *testing.T) {
	r := newRig(t)
	r.start("b", noGrace)
	r.start("c", noGrace)
	r.report("second", "b") // started by the kubelet's previous sync, and about to be stopped
	r.advanceTo(PhaseRestarting, "c")
	r.report("third", "c")
	r.advanceTo(PhaseIdle, "c")
}

func TestAmbiguousInstanceCompletesOnceItOutlivesAnyStop(t *testing.T) {
	r := newRig(t)
	r.start("b", noGrace)
	r.start("c", noGrace)
	r.clock.Step(time.Hour) // time before the kubelet's report does not count
	r.report("second", "b")
	progress := r.advanceTo(PhaseRestarting, "c")
	if wait := progress.NextAt.Sub(r.clock.Now()); wait < 30*time.Second {
		t.Fatalf("waits %v, less than the termination grace period", wait)
	}
	r.clock.SetTime(progress.NextAt)
	r.advanceTo(PhaseIdle, "c")
}

func TestQuickRevertWaitsForTheKubelet(t *testing.T) {
	r := newRig(t)
	r.start("b", noGrace)
	r.start("a", noGrace)
	r.advanceTo(PhaseRestarting, "a")
	r.report("first", "a")
	r.advanceTo(PhaseIdle, "a")
}

func TestUndoingAnEditThatTheKubeletNeverSawAwaitsNoRestart(t *testing.T) {
	r := newRig(t)
	r.change(func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Image = "edited"
		pod.Generation++
	})
	r.target = Target{
		Revision: "set-a",
		Template: templateOf("a"),
		Change:   Change{Images: map[string]string{"app": "a"}},
	}
	r.startTarget()
	r.advanceTo(PhaseRestarting, "a")
	r.report("first", "a")
	r.advanceTo(PhaseIdle, "a")
}
