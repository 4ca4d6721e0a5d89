package inplace

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// startEarly starts an update whose gate may open early.
func (r *rig) startEarly(edit templateEdit) {
	r.Helper()
	template := r.target.Template.DeepCopy()
	edit(template)
	r.aimAt(r.target.Revision+"x", template, noGrace)
	r.target.OpenEarly = true
	r.startTarget()
}

func TestGateOpensOnceTheOldContainerHasExited(t *testing.T) {
	r := newRig(t)
	r.startEarly(setImage("app", "b"))
	r.expectLabel(v1alpha1.RestartingLabel, podstate.StoppedByKubelet)
	drainedAt := podstate.Condition(r.pod, gate).LastTransitionTime

	r.report("first", "a")
	r.advanceTo(PhaseRestarting, "b")
	r.expectCondition(gate, corev1.ConditionFalse)
	if awaited := AwaitedExits(r.pod); !slices.Equal(awaited, []string{"first"}) {
		t.Fatalf("the daemon would watch %v", awaited)
	}

	r.clock.Step(time.Minute)
	r.target.Exited = []string{"first"}
	r.advanceTo(PhaseRestarting, "b")
	r.expectCondition(gate, corev1.ConditionTrue)
	r.expectCondition(corev1.PodReady, corev1.ConditionFalse)
	if since := podstate.Condition(r.pod, gate).LastTransitionTime; !since.Equal(&drainedAt) {
		t.Errorf("the gate says that the update began at %v, want %v", since, drainedAt)
	}

	r.report("second", "b")
	r.advanceTo(PhaseIdle, "b")
	r.expectLabel(v1alpha1.RestartingLabel, "")
}

func TestGateStaysClosedWhileAnOldContainerCouldBeReportedReady(t *testing.T) {
	newImage := setImage("app", "b")
	for name, story := range map[string]func(*rig){
		"the kubelet has not taken up the image": func(r *rig) { r.startEarly(newImage) },
		"the kubelet does not say what it has taken up": func(r *rig) {
			r.startEarly(newImage)
			r.change(func(pod *corev1.Pod) { pod.Status.ObservedGeneration = 0 })
		},
		"a crash has brought another instance of the old image": func(r *rig) {
			r.startEarly(newImage)
			crashed := r.running("app", "crashed", "a")
			crashed.State.Running.StartedAt.Time = r.clock.Now().Add(-time.Minute)
			r.reportStatuses(crashed)
		},
		"the update was redirected": func(r *rig) {
			r.startEarly(newImage)
			r.startEarly(setImage("app", "c"))
			r.report("first", "a")
		},
		"the daemon has stopped it, and the kubelet does not know": func(r *rig) { r.startEarly(askForRestart()) },
		"the caller decides on completion": func(r *rig) {
			r.Policy.Completed = func(*corev1.Pod, bool) bool { return false }
			r.startEarly(newImage)
			r.report("first", "a")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			story(r)
			r.target.Exited = []string{"first"}
			r.advanceTo(PhaseRestarting, r.image())
			r.expectCondition(gate, corev1.ConditionFalse)
		})
	}
}

func TestGateOpensOnceTheKubeletHasSeenTheDaemonsStop(t *testing.T) {
	r := newRig(t)
	r.startEarly(askForRestart())
	r.reportState(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
	r.advanceTo(PhaseRestarting, "a")
	r.expectCondition(gate, corev1.ConditionTrue)
}

func TestRedirectClosesAGateThatOpenedEarly(t *testing.T) {
	r := newRig(t)
	r.startEarly(setImage("app", "b"))
	r.report("first", "a")
	r.target.Exited = []string{"first"}
	r.advanceTo(PhaseRestarting, "b")

	r.startEarly(setImage("app", "c"))
	r.expectCondition(gate, corev1.ConditionFalse)
}
