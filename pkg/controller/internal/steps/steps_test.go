package steps

import (
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

var manualPod = step{Pods: pods("1"), Manual: true}

func TestNoPodMovesBeforeItsStepIsStored(t *testing.T) {
	w := newWorld(t, manualPod, step{Pods: pods("50%"), Manual: true})
	w.sync()
	w.expectGoal("web-v2", 4)
	w.reach(1).expectGoal("web-v2", 3)

	w.snapshot.State.Spec.Decision = &berthv1alpha1.Decision{
		Action: berthv1alpha1.Promote, Run: w.record().Run, Step: 1,
	}
	w.sync()
	w.expectGoal("web-v2", 3)
	w.sync()
	w.expectGoal("web-v2", 2)
	w.reach(2).expectAt(2, berthv1alpha1.CanaryAwaitingPromotion)
}

func TestAPauseRunsOnlyWhileTheStepHasItsPods(t *testing.T) {
	w := newWorld(t, step{Pods: pods("1"), Pause: "1m"})
	w.wait(time.Hour)
	w.reach(1).wait(59 * time.Second)
	w.expectAt(1, berthv1alpha1.CanaryPausing)

	w.update(0, "web-v1") // it was evicted
	w.settle()
	w.reach(1).wait(59 * time.Second)
	w.expectAt(1, berthv1alpha1.CanaryPausing)
	w.wait(time.Second)
	w.expectGoal("web-v2", 0)
	w.reach(4).expectAt(2, berthv1alpha1.CanaryComplete)
}

func TestTheCheckThatEveryPolicyHas(t *testing.T) {
	crashLoop := func(w *world, restarts int32) {
		status := &w.pods[0].Status.ContainerStatuses[0]
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		status.RestartCount = restarts
		w.settle()
	}
	neverReady := func(w *world) {
		w.settle()
		w.update(0, "web-v2")
		w.setReady(0, corev1.ConditionFalse)
	}
	cases := map[string]struct {
		happens func(*world)
		// cause is empty if the step must not fail.
		cause string
	}{
		"a canary restarts": {func(w *world) {
			w.reach(1).pods[0].Status.ContainerStatuses[0].RestartCount++
		}, "pod web-0 has restarted"},
		"a canary turns unready": {func(w *world) {
			w.reach(1).setReady(0, corev1.ConditionFalse)
		}, "pod web-0 is no longer ready"},
		"a stable pod turns unready": {func(w *world) { w.reach(1).setReady(1, corev1.ConditionFalse) }, ""},
		"a canary is slow to start": {func(w *world) {
			neverReady(w)
			w.wait(10 * time.Minute)
		}, ""},
		"a canary never gets ready": {func(w *world) {
			neverReady(w)
			w.wait(11 * time.Minute)
		}, "has not become available in 10m0s"},
		"a pod that was crashing restarts for its update": {func(w *world) {
			neverReady(w)
			crashLoop(w, 7)
			crashLoop(w, 8)
		}, ""},
		"a canary keeps crashing": {func(w *world) {
			neverReady(w)
			crashLoop(w, 2)
			crashLoop(w, 4)
		}, "pod web-0 keeps crashing"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, manualPod)
			c.happens(w)
			w.settle()
			if r := w.record(); r.Phase.Stopped() != (c.cause != "") || !strings.Contains(r.Cause, c.cause) {
				t.Errorf("want the cause %q, got %+v", c.cause, r)
			}
		})
	}
}

func TestAFailureRollsBackOrPauses(t *testing.T) {
	w := newWorld(t, step{Pods: pods("2"), Manual: true}).reach(1)
	w.setReady(0, corev1.ConditionFalse)
	w.sync()
	w.expectGoal("web-v2", 3)
	w.sync()
	w.expectGoal("web-v1", 0)

	w.replicas = 0
	w.settle()
	w.expectAt(1, berthv1alpha1.CanaryRolledBack)

	w = newWorld(t, step{Pods: pods("2"), Manual: true})
	w.snapshot.Policy.OnFailure = berthv1alpha1.PauseOnFailure
	w.reach(1).setReady(0, corev1.ConditionFalse)
	w.decide(berthv1alpha1.Promote)
	w.decide(berthv1alpha1.PromoteFully)
	w.expectAt(2, berthv1alpha1.CanaryFailed)
	w.expectGoal("web-v2", 3)
}

func TestMeasurementsHoldFailOrPassAStep(t *testing.T) {
	w := newWorld(t, step{Pods: pods("1")}, manualPod).withCheck(1).reach(1)
	w.answer()
	w.expectAt(1, berthv1alpha1.CanaryInconclusive)
	w.answer(0, math.NaN())
	w.expectAt(1, berthv1alpha1.CanaryInconclusive)
	w.answer(2)
	w.expectAt(1, berthv1alpha1.CanaryChecking)
	w.answer(0.5, 1)
	w.expectAt(2, berthv1alpha1.CanaryChecking)

	// The failure of the first step does not count in the second.
	w.answer(math.Inf(1))
	for range 5 {
		w.answer(0)
	}
	w.expectAt(2, berthv1alpha1.CanaryAwaitingPromotion)
	w.answer(math.NaN(), 3)
	w.expectAt(2, berthv1alpha1.CanaryRolledBack)
	if kept := w.record().Checks[0].Measurements; kept[0].Value != "+Inf" || kept[len(kept)-1].Value != "3" {
		t.Errorf("the record lacks what has decided it: %+v", kept)
	}
}

func TestOnlyAMeasurementAfterThePausePassesAStep(t *testing.T) {
	w := newWorld(t, step{Pods: pods("1"), Pause: "15s"}).withCheck(0).reach(1)
	w.answer(0)
	w.wait(10 * time.Second)
	w.expectAt(1, berthv1alpha1.CanaryChecking)
	w.answer(0)
	w.expectAt(2, berthv1alpha1.CanaryUpdating)
}

func TestAQueryReachesBackToNoEarlierRevision(t *testing.T) {
	w := newWorld(t, step{Pods: pods("3"), Manual: true}).withCheck(0)
	w.pods[0].Name = "web.a"
	w.settle()
	w.wait(time.Minute)
	w.reach(1).wait(4 * time.Second)
	w.reach(2).wait(12 * time.Second)
	w.reach(3)
	// The third pod has not been ready for an interval, and so is neither.
	if want := "web-1|web[.]a web-3 14s"; len(w.queries) != 1 || w.queries[0].PromQL != want {
		t.Errorf("want %q, got %+v", want, w.queries)
	}
	if got := patternOf(nil); got == "" {
		t.Error("the pattern of no pods matches every series without the label")
	}
}

func TestANewRevisionBeginsAgainAndTakesBackTheLast(t *testing.T) {
	w := newWorld(t, manualPod, step{Pods: pods("3"), Manual: true}).reach(1)
	w.decide(berthv1alpha1.Promote)
	w.reach(3).template = "web-v3"
	w.settle()
	w.expectAt(1, berthv1alpha1.CanaryUpdating)
	w.expectGoal("web-v3", 3)
	w.reach(1).expectGoal("web-v1", 1)

	w.template = "web-v1"
	w.sync()
	w.expectGoal("web-v1", 0)
	w.expectAt(0, berthv1alpha1.CanaryIdle)
}

func TestALostRecordBeginsAgainAndMovesNoPod(t *testing.T) {
	w := newWorld(t, manualPod, step{Pods: pods("3"), Manual: true}).reach(1)
	w.decide(berthv1alpha1.Promote)
	w.reach(3).snapshot.State.Status.Canary.Step = 3
	w.settle()
	w.expectAt(1, berthv1alpha1.CanaryAwaitingPromotion)
	w.expectGoal("web-v2", 3)
	if stable := w.record().StableRevision; stable != "web-v1" {
		t.Errorf("the stable revision is %s", stable)
	}
}

func TestWantedPods(t *testing.T) {
	cases := map[string]struct {
		steps                   []string
		atStart, replicas, want int
	}{
		"a percentage is rounded up":         {[]string{"25%"}, 5, 5, 2},
		"one pod of several stays stable":    {[]string{"90%"}, 4, 4, 3},
		"a single pod is its own canary":     {[]string{"10%"}, 1, 1, 1},
		"scaling out does not widen":         {[]string{"25%"}, 4, 8, 1},
		"not even a count above replicas":    {[]string{"5"}, 4, 8, 4},
		"scaling in keeps the share":         {[]string{"50%"}, 10, 4, 2},
		"no step is smaller than an earlier": {[]string{"3", "10%"}, 10, 10, 3},
	}
	for name, c := range cases {
		run := &record{Step: int32(len(c.steps)), StartReplicas: int32(c.atStart)}
		for _, count := range c.steps {
			run.Steps = append(run.Steps, step{Pods: pods(count)})
		}
		if got := wantedPods(run, c.replicas); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAnInvalidPolicyHoldsTheRolloutAndIsNamed(t *testing.T) {
	type spec = berthv1alpha1.RolloutPolicySpec
	for want, spoil := range map[string]func(*spec){
		"cannot be decoded":        func(s *spec) { s.DecodeError = "it cannot be decoded" },
		"1 to 20 steps":            func(s *spec) { s.Steps = nil },
		`step 1: pods is "half"`:   func(s *spec) { s.Steps[0].Pods = pods("half") },
		`pause is "1.5s"`:          func(s *spec) { s.Steps[0].Pause = "1.5s" },
		"min 2 is above its max 1": func(s *spec) { s.Checks[0].Prometheus.Min = "2" },
		`max is "NaN"`:             func(s *spec) { s.Checks[0].Prometheus.Max = "NaN" },
		"at least 1s":              func(s *spec) { s.Checks[0].Prometheus.Interval = "0s" },
		"has ${pods}":              func(s *spec) { s.Checks[0].Prometheus.Query = "${1} ${pods}" },
	} {
		w := newWorld(t, manualPod).withCheck(0)
		spoil(w.snapshot.Policy)
		w.settle()
		w.expectGoal("web-v2", 4)
		if cause := w.record().Cause; !strings.Contains(cause, want) {
			t.Errorf("%q lacks %q", cause, want)
		}
	}
}
