package inplace

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-project/berth/internal/pod/podstate"
)

func TestUpdateTakesThreeWritesAndTheWholeGracePeriod(t *testing.T) {
	r := newRig(t)
	drainedAt := r.clock.Now().Add(drainLatency)
	if next := r.start("b", 5*time.Second).NextAt; !next.Equal(drainedAt.Add(5 * time.Second)) {
		t.Errorf("look again at %v", next)
	}
	if !podstate.Is(r.pod, corev1.PodReady, corev1.ConditionFalse) || r.pod.Labels["controller-revision-hash"] != "set-b" || r.pod.Labels["version"] != "a" {
		t.Errorf("the drained pod has %v and %v", r.pod.Status.Conditions, r.pod.Labels)
	}
	r.clock.Step(drainLatency + 5*time.Second - time.Millisecond)
	r.expect(PhaseDraining, "a")
	r.clock.Step(time.Millisecond)
	r.expect(PhaseRestarting, "b")

	r.report("x", "b") // the status image is any name of the content
	r.expect(PhaseRestarting, "b")
	r.report("y", "a")
	r.expect(PhaseIdle, "b")
	if r.writes != 3 || r.pod.Labels["version"] != "b" || podstate.Is(r.pod, corev1.PodReady, corev1.ConditionTrue) {
		t.Errorf("%d writes left %v and %v", r.writes, r.pod.Labels, r.pod.Status.Conditions)
	}
}

func TestPodThatTurnsReadyAgainGetsANewGracePeriod(t *testing.T) {
	r := newRig(t)
	r.start("b", 5*time.Second)
	r.clock.Step(5 * time.Second)
	r.setCondition(corev1.PodReady, corev1.ConditionTrue)
	r.clock.SetTime(r.expect(PhaseDraining, "a").NextAt)
	r.expect(PhaseRestarting, "b")
}

func TestInstanceOfASupersededImageDoesNotComplete(t *testing.T) {
	r := newRig(t)
	r.start("b", 0)
	r.start("c", 0)
	r.report("y", "b") // started by the kubelet's previous sync, and about to be stopped
	r.expect(PhaseRestarting, "c")
	r.report("z", "c")
	r.expect(PhaseIdle, "c")
}

func TestAmbiguousInstanceCompletesOnceItOutlivesAnyStop(t *testing.T) {
	r := newRig(t)
	r.start("b", 0)
	r.start("c", 0)
	r.clock.Step(time.Hour) // time before the kubelet's report does not count
	r.report("y", "b")
	next := r.expect(PhaseRestarting, "c").NextAt
	if wait := next.Sub(r.clock.Now()); wait < 30*time.Second {
		t.Fatalf("waits %v, less than the termination grace period", wait)
	}
	r.clock.SetTime(next)
	r.expect(PhaseIdle, "c")
}

func TestQuickRevertWaitsForTheKubelet(t *testing.T) {
	r := newRig(t)
	r.start("b", 0)
	r.start("a", 0)
	r.expect(PhaseRestarting, "a")
	r.report("x", "a")
	r.expect(PhaseIdle, "a")
}

func TestRedirectKeepsTheTimeAlreadyWaited(t *testing.T) {
	r := newRig(t)
	first := r.start("b", time.Minute).NextAt
	r.clock.Step(time.Second)
	if second := r.start("c", time.Minute).NextAt; !second.Equal(first) {
		t.Errorf("the grace period moved from %v to %v", first, second)
	}
	if r.start("a", time.Minute).Phase != PhaseIdle || r.pod.Generation != 1 {
		t.Errorf("a revert left generation %d", r.pod.Generation)
	}
}

func TestDamagedRecords(t *testing.T) {
	for name, damage := range map[string]func(map[string]string){
		"all wiped":       func(a map[string]string) { clear(a) },
		"grace wiped":     func(a map[string]string) { delete(a, graceKey) },
		"state garbled":   func(a map[string]string) { a[stateKey] = "{" },
		"grace emptied":   func(a map[string]string) { a[graceKey] = `{"revision":"set-b"}` },
		"image tampered":  func(a map[string]string) { a[graceKey] = `{"revision":"set-b","containerImages":{"app":"z"}}` },
		"other revisions": func(a map[string]string) { a[stateKey], a[graceKey] = `{"revision":"q"}`, `{"revision":"q"}` },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start("b", 5*time.Second)
			r.change(func(pod *corev1.Pod) { damage(pod.Annotations) })
			r.clock.Step(6 * time.Second)
			r.expect(PhaseRestarting, "b")
			r.report("x", "a")
			r.expect(PhaseRestarting, "b")
			r.report("y", "b")
			r.expect(PhaseIdle, "b")
		})
	}
}

func TestGraceWipedAfterARedirectStillAppliesIt(t *testing.T) {
	r := newRig(t)
	r.start("b", 0)
	r.start("c", time.Minute)
	r.report("y", "b")
	r.change(func(pod *corev1.Pod) { delete(pod.Annotations, graceKey) })
	r.clock.SetTime(r.expect(PhaseDraining, "b").NextAt)
	r.expect(PhaseRestarting, "c")
}

func TestResumesOpenKruisesRecordsUnderTheirOlderKeys(t *testing.T) {
	r := newRig(t)
	r.aim("b", 0)
	r.setCondition(gate, corev1.ConditionFalse)
	r.setCondition(corev1.PodReady, corev1.ConditionFalse)
	r.change(func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{
			"inplace-update-state": `{"revision":"set-b","updateTimestamp":"2030-01-01T00:00:00Z","lastContainerStatuses":null,"updateImages":true}`,
			// The patch is {"metadata":{"labels":{"version":"b"}}}.
			"inplace-update-grace": `{"revision":"set-b","containerImages":{"app":"b"},"metaDataPatch":"eyJtZXRhZGF0YSI6eyJsYWJlbHMiOnsidmVyc2lvbiI6ImIifX19","graceSeconds":9}`,
		}
	})
	r.clock.SetTime(r.expect(PhaseDraining, "a").NextAt)
	r.expect(PhaseRestarting, "b")
	if len(r.pod.Annotations) != 1 || r.pod.Labels["version"] != "b" {
		t.Errorf("the pod has %v and %v", r.pod.Annotations, r.pod.Labels)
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
		meanwhile func(*rig)
		conflicts bool
	}{
		"reverted":        {func(r *rig) { r.start("a", 0) }, true},
		"Ready again":     {func(r *rig) { r.setCondition(corev1.PodReady, corev1.ConditionTrue) }, true},
		"crashed":         {func(r *rig) { r.report("y", "a") }, true},
		"replaced":        {func(r *rig) { r.change(func(pod *corev1.Pod) { pod.UID = "other" }) }, true},
		"unrelated write": {func(r *rig) { r.change(func(pod *corev1.Pod) { pod.Annotations["a"] = "b" }) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start("b", time.Second)
			stale, target := r.pod, r.target
			r.clock.Step(drainLatency + time.Second)
			c.meanwhile(r)
			_, err := Updater{Pods: staleReads{r, stale}, Clock: r.clock}.Advance(t.Context(), stale, target)
			if apierrors.IsConflict(err) != c.conflicts || (r.image() == "a") != c.conflicts {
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
	r.start("b", 0)
	r.report("y", "b")
	r.expect(PhaseRestarting, "b")
	approved = true
	r.expect(PhaseIdle, "b")
	if labels := r.pod.Labels; len(labels) != 2 || labels["rev"] != "set-b" || labels["version"] != "a" || len(r.pod.Spec.Tolerations) != 1 {
		t.Errorf("the pod is %+v", r.pod)
	}
}

func TestPodWithoutTheGateIsRefused(t *testing.T) {
	r := newRig(t)
	r.pod.Spec.ReadinessGates = nil
	r.aim("b", 0)
	if _, err := r.Start(t.Context(), r.pod, r.target); !errors.As(err, new(*NotInPlaceError)) || r.writes > 0 {
		t.Errorf("got %v after %d writes", err, r.writes)
	}
}
