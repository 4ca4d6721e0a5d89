package inplace

import (
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestUpdateTakesThreeWritesAndTheWholeGracePeriod(t *testing.T) {
	r := newRig(t)
	graceEnd := r.clock.Now().Add(drainLatency + 5*time.Second)
	progress := r.start("b", 5*time.Second)
	if !progress.NextAt.Equal(graceEnd) {
		t.Errorf("look again at %v, want %v", progress.NextAt, graceEnd)
	}
	r.expectCondition(corev1.PodReady, corev1.ConditionFalse)
	r.expectLabel("controller-revision-hash", "set-b")
	r.expectLabel("version", "a")

	r.clock.SetTime(graceEnd.Add(-time.Millisecond))
	r.advanceTo(PhaseDraining, "a")
	r.clock.SetTime(graceEnd)
	r.advanceTo(PhaseRestarting, "b")

	// The instance decides. The image in the status is any name of the content.
	r.report("first", "b")
	r.advanceTo(PhaseRestarting, "b")
	r.report("second", "a")
	r.advanceTo(PhaseIdle, "b")

	r.expectLabel("version", "b")
	r.expectCondition(corev1.PodReady, corev1.ConditionFalse) // it is the kubelet's to set
	if r.writes != 3 {
		t.Errorf("the update took %d writes", r.writes)
	}
}

func TestPodThatTurnsReadyAgainGetsANewGracePeriod(t *testing.T) {
	r := newRig(t)
	r.start("b", 5*time.Second)
	r.clock.Step(5 * time.Second)
	r.setCondition(corev1.PodReady, corev1.ConditionTrue)
	progress := r.advanceTo(PhaseDraining, "a")
	r.clock.SetTime(progress.NextAt)
	r.advanceTo(PhaseRestarting, "b")
}

func TestRedirectKeepsTheTimeAlreadyWaited(t *testing.T) {
	r := newRig(t)
	first := r.start("b", time.Minute)
	r.clock.Step(time.Second)
	second := r.start("c", time.Minute)
	if !second.NextAt.Equal(first.NextAt) {
		t.Errorf("the end of the grace period moved from %v to %v", first.NextAt, second.NextAt)
	}

	reverted := r.start("a", time.Minute)
	if reverted.Phase != PhaseIdle || r.pod.Generation != 1 {
		t.Errorf("a revert left phase %s and generation %d", reverted.Phase, r.pod.Generation)
	}
}

// staleReads answers with a pod from the past, as a lagging informer would.
type staleReads struct {
	*rig
	stale *corev1.Pod
}

func (s staleReads) Get(context.Context, string, string) (*corev1.Pod, error) { return s.stale, nil }

func TestStaleDecisionsConflict(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile    func(*rig)
		wantConflict bool
	}{
		"the update was reverted": {
			meanwhile:    func(r *rig) { r.start("a", noGrace) },
			wantConflict: true,
		},
		"the pod is Ready again": {
			meanwhile:    func(r *rig) { r.setCondition(corev1.PodReady, corev1.ConditionTrue) },
			wantConflict: true,
		},
		"the container crashed": {
			meanwhile:    func(r *rig) { r.report("second", "a") },
			wantConflict: true,
		},
		"the pod was replaced": {
			meanwhile:    func(r *rig) { r.change(func(pod *corev1.Pod) { pod.UID = "other" }) },
			wantConflict: true,
		},
		"an unrelated annotation was set": {
			meanwhile: func(r *rig) { r.change(func(pod *corev1.Pod) { pod.Annotations["a"] = "b" }) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start("b", time.Second)
			target := r.target
			reads := staleReads{
				rig:   r,
				stale: r.pod,
			}
			r.clock.Step(drainLatency + time.Second)
			c.meanwhile(r)

			_, err := r.updaterWith(reads).Advance(t.Context(), reads.stale, target)
			applied := r.image() != "a"
			if apierrors.IsConflict(err) != c.wantConflict || applied == c.wantConflict {
				t.Errorf("got %v and image %s", err, r.image())
			}
		})
	}
}

func TestCallersPolicy(t *testing.T) {
	r := newRig(t)
	approved := false
	r.Policy = Policy{
		RevisionLabels: func(revision string) map[string]string { return map[string]string{"rev": revision} },
		ComputeChange: func(_, to *corev1.PodTemplateSpec) (Change, error) {
			return Change{Images: map[string]string{"app": to.Spec.Containers[0].Image}}, nil
		},
		ApplyChange: func(pod *corev1.Pod, change Change) error {
			change.ApplyTo(pod)
			pod.Spec.Tolerations = []corev1.Toleration{{Key: "added"}}
			return nil
		},
		Completed: func(_ *corev1.Pod, byKubelet bool) bool { return byKubelet && approved },
	}
	r.start("b", noGrace)
	r.report("second", "b")
	r.advanceTo(PhaseRestarting, "b")
	approved = true
	r.advanceTo(PhaseIdle, "b")

	wantLabels := map[string]string{"rev": "set-b", "version": "a"}
	if !maps.Equal(r.pod.Labels, wantLabels) {
		t.Errorf("the labels are %v, want %v", r.pod.Labels, wantLabels)
	}
	if len(r.pod.Spec.Tolerations) != 1 {
		t.Errorf("the tolerations are %v", r.pod.Spec.Tolerations)
	}
}

func TestPodWithoutTheGateIsRefused(t *testing.T) {
	r := newRig(t)
	r.pod.Spec.ReadinessGates = nil
	r.aim("b", noGrace)
	_, err := r.Start(t.Context(), r.pod, r.target)
	if !errors.As(err, new(*NotInPlaceError)) || r.writes > 0 {
		t.Errorf("got %v after %d writes", err, r.writes)
	}
}
