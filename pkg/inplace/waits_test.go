package inplace

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestEveryWaitHasAReasonAndABound(t *testing.T) {
	// The kubelet has the termination grace period, and ten minutes more.
	const kubeletSilence = 30*time.Second + 10*time.Minute
	for name, c := range map[string]struct {
		edit       templateEdit
		kubelet    func(*rig)
		wantReason string
		within     time.Duration
	}{
		"the kubelet does not see the update": {
			edit:       setImage("app", "b"),
			kubelet:    func(*rig) {},
			wantReason: "has not taken up",
			within:     kubeletSilence,
		},
		"the kubelet keeps the old instance": {
			edit:       setImage("app", "b"),
			kubelet:    func(r *rig) { r.report("first", "a") },
			wantReason: "has not restarted",
			within:     kubeletSilence,
		},
		"the stopped container stays dead": {
			edit: askForRestart(),
			kubelet: func(r *rig) {
				r.reportState(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
			},
			wantReason: "has not restarted",
			within:     kubeletSilence,
		},
		"the resize never ends": {
			edit: setCPURequest("2"),
			kubelet: func(r *rig) {
				r.report("first", "a")
				r.reportResizeCondition(corev1.PodResizeInProgress, "")
			},
			wantReason: "has not resized",
			within:     kubeletSilence,
		},
		"the resize fails": {
			edit: setCPURequest("2"),
			kubelet: func(r *rig) {
				r.report("first", "a")
				r.reportResizeCondition(corev1.PodResizeInProgress, corev1.PodReasonError)
			},
			wantReason: "fails",
			within:     15 * time.Second,
		},
		"the resize of a drained pod is deferred": {
			edit: all(setImage("app", "b"), setCPURequest("2")),
			kubelet: func(r *rig) {
				r.report("second", "b")
				r.reportResizeCondition(corev1.PodResizePending, corev1.PodReasonDeferred)
			},
			wantReason: "deferred",
			within:     15 * time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newResizeRig(t)
			r.startEdit(c.edit, noGrace)
			c.kubelet(r)

			first := r.inspectAfter(0)
			if first.Obstacle != "" || first.NextAt.IsZero() || !strings.Contains(first.Waiting, c.wantReason) {
				t.Errorf("at first the progress is %+v", first)
			}
			last := r.inspectAfter(c.within)
			if !strings.Contains(last.Obstacle, c.wantReason) {
				t.Errorf("after %v the progress is %+v", c.within, last)
			}
		})
	}
}

func TestCrashingContainerIsNoObstacle(t *testing.T) {
	r := newRig(t)
	r.start("b", noGrace)
	r.report("second", "b")
	r.reportState(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}})
	if progress := r.inspectAfter(time.Hour); progress.Obstacle != "" {
		t.Errorf("the obstacle is %q", progress.Obstacle)
	}
}
