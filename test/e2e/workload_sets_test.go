package e2e

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/observe"
	"github.com/berth-project/berth/test/simnode"
)

// watchOrder returns a function that names the pods which have come to match since this call, in that order.
func (s *scene) watchOrder(matches func(*corev1.Pod) bool) (stop func() []string) {
	s.Helper()
	var names []string
	watch := get(observe.Pods(s.ctx, s.Kube, s.namespace, func(before, after *corev1.Pod, _ int) {
		if matches(after) && (before == nil || !matches(before)) {
			names = append(names, after.Name)
		}
	}))(s)
	return func() []string {
		s.Helper()
		get(watch.Stop())(s)
		return names
	}
}

func (s *scene) expectNames(what string, got []string, want ...string) {
	s.Helper()
	if !slices.Equal(got, want) {
		s.Errorf("%s: %v, want %v", what, got, want)
	}
}

func TestStatefulSetGoesFromTheHighestOrdinalAndKeepsItsClaims(t *testing.T) {
	s := simulated(t)
	verify := s.holdPromises()
	web := s.runningWorkload(statefulSetKind, 3, s.claimTemplate("data", "1Gi"))
	claims := s.awaitClaims()
	before := s.pods()
	verifyBudgets := s.holdBudgets(2, 3)

	order := s.watchOrder(hasImage("web:v2"))
	web.edit(image("web:v2"))
	web.awaitDone()
	s.expectNames("updated", order(), "web-2", "web-1", "web-0")
	s.expectSamePods(before)
	s.expectRunning("web:v2", "v2")

	order = s.watchOrder(hasImage("web:v3"))
	web.edit(image("web:v3"), env("A", "b"))
	web.awaitDone()
	s.expectNames("replaced", order(), "web-2", "web-1", "web-0")
	s.expectNewPods(before)
	s.awaitEvent("SuccessfulUpdatePodReCreate", "spec.containers[0].env")

	s.expectNames("claims", s.awaitClaims(), claims...)
	for _, r := range get(s.Requests(s.namespace))(s) {
		if r.Resource == "persistentvolumeclaims" {
			s.Errorf("Berth sent %s %s", r.Verb, r.URI)
		}
	}
	verifyBudgets()
	verify()
}

func noVariables(c *v1alpha1.CloneSet) { c.Spec.Template.Spec.Containers[0].Env = nil }

func TestStatefulSetStopsAtOneBrokenPodAndRepairsIt(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		breaking, repair []edit
		wantImage        string
		wantKept         []string
	}{
		"fixed in place": {
			breaking:  []edit{image("web:v2")},
			repair:    []edit{image("web:v3")},
			wantImage: "web:v3",
			wantKept:  []string{"web-0", "web-1", "web-2"},
		},
		"reverted in place": {
			breaking:  []edit{image("web:v2")},
			repair:    []edit{image("web:v1")},
			wantImage: "web:v1",
			wantKept:  []string{"web-0", "web-1", "web-2"},
		},
		"fixed by replacement": {
			breaking:  []edit{image("web:v2"), env("A", "broken")},
			repair:    []edit{image("web:v3"), env("A", "fixed")},
			wantImage: "web:v3",
		},
		"reverted by replacement": {
			breaking:  []edit{image("web:v2"), env("A", "broken")},
			repair:    []edit{image("web:v1"), noVariables},
			wantImage: "web:v1",
			wantKept:  []string{"web-0", "web-1"},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			verify := s.holdPromises()
			web := s.runningWorkload(statefulSetKind, 3)
			before := s.pods()
			working := web.statefulSet().Status.CurrentRevision
			s.behave(simnode.Behaviour{Unready: hasImage("web:v2")})
			verifyBudgets := s.holdBudgets(2, 3)
			broken := s.watchOrder(hasImage("web:v2"))

			web.edit(append(c.breaking, annotation(berthv1alpha1.ProgressDeadlineAnnotation, "2"))...)
			s.awaitPodWithImage("web:v2")
			web.awaitProgress(v1alpha1.ReasonProgressDeadlineExceeded, "web-2")
			if current := web.statefulSet().Status.CurrentRevision; current != working {
				s.Errorf("currentRevision went from %s to %s", working, current)
			}

			web.edit(append(c.repair, withoutAnnotation(berthv1alpha1.ProgressDeadlineAnnotation))...)
			web.awaitDone()
			s.expectNames("broken", broken(), "web-2")
			s.expectNames("kept", s.keptPods(before), c.wantKept...)
			s.expectRunning(c.wantImage, "")
			verifyBudgets()
			verify()
		})
	}
}

func TestDaemonSetGoesInPlaceOrReplacesAndItsStatusFollows(t *testing.T) {
	s := simulated(t)
	nodes := s.newFleet(3)
	verify := s.holdPromises()
	web := s.runningWorkload(daemonSetKind, 0, nodes.hosts, pullFirst)
	before := s.pods()
	verifyBudgets := s.holdBudgets(2, 3)

	// The pod on the node that is slow to pull waits, and the others do not.
	release := nodes.hold(nodes.nodes[2])
	web.edit(image("web:v2"))
	s.eventually(func() error {
		status := web.daemonSet().Status
		twoDone := status.UpdatedNumberScheduled == 2 && status.NumberAvailable == 3
		return expect(twoDone, "the status is %+v", status)
	})
	web.awaitProgress(berthv1alpha1.ReasonUpdating, nodes.nodes[2], "web:v2")
	release()
	web.awaitDone()
	s.expectSamePods(before)
	s.expectRunning("web:v2", "v2")

	web.edit(env("A", "b"))
	web.awaitDone()
	s.expectNewPods(before)
	s.awaitEvent("SuccessfulUpdatePodReCreate", "spec.containers[0].env")
	verifyBudgets()
	verify()
}

// setKinds are the kinds that leave all of their rollouts to Berth.
var setKinds = []workloadKind{statefulSetKind, daemonSetKind}

func TestOptingInReplacesThePodsOneLastTime(t *testing.T) {
	t.Parallel()
	for _, kind := range setKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := simulated(t)
			verify := s.holdPromises()
			web := s.newWorkload(kind, simulatedNodes, optOut, strategy("RollingUpdate"))
			web.awaitRolledOut()
			before := s.pods()
			verifyBudgets := s.holdBudgets(simulatedNodes-1, simulatedNodes)

			web.patch(`{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null},
				"template": {"metadata": {"labels": {"berth.dev/in-place": "true"}}}}}`)
			web.awaitDone()
			s.expectNewPods(before)

			before = s.pods()
			web.edit(image("web:v2"))
			web.awaitDone()
			s.expectSamePods(before)
			verifyBudgets()

			// The way out needs only the kind's own controller.
			web.edit(optOut, strategy("RollingUpdate"))
			web.awaitOptedOut()
			verify()
		})
	}
}

func TestSetsLoseNoPodToAMistypedTagAndKeepTheirWaits(t *testing.T) {
	t.Parallel()
	for _, kind := range setKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := simulated(t)
			nodes := s.newFleet(3).with("web:v1")
			verify := s.holdPromises()
			web := s.runningWorkload(kind, 3, nodes.hosts, pullFirst)
			before := s.pods()
			// The first would go in place, and the second needs new pods.
			for _, edits := range [][]edit{{image("web:typo")}, {image("web:tpyo"), env("A", "b")}} {
				web.edit(edits...)
				web.awaitProgress(v1alpha1.ReasonImageNotFound, "web:t")
			}
			s.expectNoPodWritten()

			// The checker holds Berth to minReadySeconds.
			verifyBudgets := s.holdBudgets(1, 3)
			web.edit(image("web:v2"), noVariables, budget("50%"), gracePeriod("2"), minReady(1))
			web.awaitDone()
			if seen := verifyBudgets(); seen.FewestServing != 1 || seen.ShortestDrain < 2*time.Second {
				s.Errorf("want two pods out of service at once, for two seconds each, and saw %+v", seen)
			}
			s.expectSamePods(before)
			s.expectRunning("web:v2", "v2")
			verify()
		})
	}
}

func TestSetsGoInPlaceUnderKubectl(t *testing.T) {
	t.Parallel()
	for _, kind := range setKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := onRealNode(t)
			web := workload{s, kind, "web"}
			web.apply(1, pullFirst)
			web.awaitDone()
			before := s.pods()
			web.rollout("restart")
			web.awaitDone()
			s.expectRestarts(1)

			web.apply(1, pullFirst, image("web:v2"))
			web.awaitDone()
			s.expectRunning("web:v2", "v2")
			web.expectNoDrift(1, pullFirst, image("web:v2"))

			web.rollout("undo")
			web.awaitDone()
			s.expectRunning("web:v1", "v1")
			s.expectSamePods(before)
		})
	}
}

// Each kind meets the bad values in turn, with a change of its image waiting.
func TestBadInputIsNamedAndHarmsNoPod(t *testing.T) {
	t.Parallel()
	for _, kind := range setKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := simulated(t)
			web := s.runningWorkload(kind, 2)
			before := s.pods()
			expectNamed := func(reason string, parts ...string) {
				s.Helper()
				web.awaitProgress(reason, parts...)
				s.awaitEvent(reason, parts...)
			}

			web.edit(strategy("RollingUpdate"))
			expectNamed(berthv1alpha1.ReasonInvalidStrategy, string(appsv1.OnDeleteStatefulSetStrategyType))
			web.patch(`{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}`)

			web.edit(image("web:v2"), budget("0"))
			expectNamed(berthv1alpha1.ReasonInvalidBudget, berthv1alpha1.MaxUnavailableAnnotation)
			web.edit(budget("many"))
			expectNamed(berthv1alpha1.ReasonInvalidBudget, berthv1alpha1.MaxUnavailableAnnotation, "many")
			web.edit(budget("1"), gracePeriod("-1"))
			expectNamed(berthv1alpha1.ReasonInvalidBudget, berthv1alpha1.GracePeriodAnnotation, "-1")
			// A template may have such an image, and a pod may not.
			web.edit(gracePeriod("0"), image(" web:v2"))
			expectNamed(v1alpha1.ReasonInvalidSpec, "whitespace")
			s.expectNoPodWritten()

			// An option that guards no pod falls back to its default.
			web.edit(image("web:v2"), annotation(v1alpha1.AutoRollbackAnnotation, "maybe"))
			web.awaitDone()
			web.awaitCondition(berthv1alpha1.ConditionInvalidAnnotation, anyReason, v1alpha1.AutoRollbackAnnotation)
			s.awaitEvent(berthv1alpha1.ConditionInvalidAnnotation, v1alpha1.AutoRollbackAnnotation, "maybe")
			s.expectSamePods(before)
			s.expectRestarts(1)
		})
	}
}
