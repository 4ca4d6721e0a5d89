package rollout_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// ordinalKind is the least that a kind can be. Like a StatefulSet, it updates the highest ordinal first, strictly.
type ordinalKind struct{}

func (ordinalKind) Gates() rollout.Gates { return nil }

func (ordinalKind) Reorder(old, _ rollout.Pods) (ordered rollout.Pods, strict bool) {
	return slices.SortedFunc(slices.Values(old), func(a, b *rollout.Pod) int { return rollout.ByName(b, a) }), true
}

func (ordinalKind) BeforeRestart(*rollout.Pod) (rollout.Action, *rollout.Wait) { return nil, nil }

func (ordinalKind) HookDrains() bool { return false }

func (ordinalKind) Replace(pod *rollout.Pod, cause string) rollout.Action {
	return rollout.Recreate{Pod: pod.Pod, Cause: cause}
}

// plan is the whole planner of a kind that does not scale.
func (w *world) plan(kind rollout.Kind) *rollout.Builder {
	pods := w.workload.Classify(w.objects)
	r := rollout.New(w.workload, kind, w.goal, pods)
	b := rollout.NewBuilder(w.goal, pods, now)
	r.UpdatePods(b, r.Queue(pods))
	r.AdvancePods(b, func(*rollout.Pod) rollout.Action { return nil })
	r.AwaitAvailability(b)
	return b
}

func changeArguments(w *world) { w.new.Template.Spec.Containers[0].Args = []string{"-v"} }

func TestRolloutOfAMinimalKind(t *testing.T) {
	for name, c := range map[string]struct {
		pods                   []podEdit
		given                  func(*world)
		wantActions, wantWaits byPod
	}{
		"the kind's first pod is updated in place, and the others wait": {
			pods:        availablePods(3),
			wantActions: byPod{"db-2": "StartUpdate"},
			wantWaits:   byPod{"db-1": rollout.WaitForBudget, "db-0": rollout.WaitForTurn},
		},
		"the next pod goes once that one is available": {
			pods:        []podEdit{available, updated},
			wantActions: byPod{"db-0": "StartUpdate"},
		},
		"an updated pod that is down keeps the revision from other pods that are": {
			pods:      []podEdit{down, updatedAndDown},
			wantWaits: byPod{"db-0": rollout.WaitForBudget},
		},
		"an old pod that is down is updated at no cost": {
			pods:        []podEdit{updated, down},
			wantActions: byPod{"db-1": "StartUpdate"},
		},
		"an old pod that is down uses up the budget of those before it": {
			pods:        []podEdit{down, available},
			wantActions: byPod{"db-0": "StartUpdate"},
			wantWaits:   byPod{"db-1": rollout.WaitForBudget},
		},
		"a change that cannot go in place replaces the pod": {
			pods:        availablePods(1),
			given:       changeArguments,
			wantActions: byPod{"db-0": "Recreate"},
		},
		"InPlaceOnly reports such a change instead": {
			pods: availablePods(1),
			given: func(w *world) {
				changeArguments(w)
				w.goal.Strategy = rollout.InPlaceOnly
			},
			wantWaits: byPod{"db-0": v1alpha1.ReasonInPlaceUpdateNotPossible},
		},
		"a pod with no readiness gate cannot be drained, and so is replaced": {
			pods:        []podEdit{func(_ *world, pod *corev1.Pod) { pod.Spec.ReadinessGates = nil }},
			wantActions: byPod{"db-0": "Recreate"},
		},
		"a change of metadata needs no budget": {
			pods: availablePods(2),
			given: func(w *world) {
				w.new.Template.Spec = w.old.Template.Spec
				w.new.Template.Labels = map[string]string{"tier": "gold"}
			},
			wantActions: byPod{"db-0": "StartUpdate", "db-1": "StartUpdate"},
		},
		"the pods that stay old are the last in the kind's order": {
			pods:        availablePods(3),
			given:       func(w *world) { w.goal.KeepOld = 2 },
			wantActions: byPod{"db-2": "StartUpdate"},
		},
		"a pause starts nothing": {
			pods:  availablePods(2),
			given: func(w *world) { w.goal.Paused = true },
		},
		"an objection of the API server makes the pod wait": {
			pods: availablePods(1),
			given: func(w *world) {
				objections := map[string]rollout.Objection{w.new.Name: {Cause: "a webhook is down"}}
				w.workload.Inquiry = rollout.NewInquiry(rollout.Admission{Creations: objections})
			},
			wantWaits: byPod{"db-0": rollout.WaitForAdmission},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(1, c.pods...)
			if c.given != nil {
				c.given(w)
			}
			b := w.plan(ordinalKind{})
			expectEqual(t, actionsOf(b), c.wantActions)
			expectEqual(t, waitsOf(b), c.wantWaits)
		})
	}
}

func TestStartUpdateHasAllThatTheUpdaterNeeds(t *testing.T) {
	w := newWorld(1, available)
	w.workload.Limits.GracePeriod = 5 * time.Second
	target := w.plan(ordinalKind{}).Actions()[0].(rollout.StartUpdate).Target
	expectEqual(t, target.From, "db-old")
	expectEqual(t, target.Revision, "db-new")
	expectEqual(t, target.Change.Images, map[string]string{"db": "new"})
	expectEqual(t, target.GracePeriod, 5*time.Second)
}

func TestWorkloadIsWokenWhenAPodBecomesAvailable(t *testing.T) {
	w := newWorld(0, justReady)
	expectEqual(t, w.plan(ordinalKind{}).WakeAt(), now.Add(40*time.Second))
}

// The pod that is removed leaves a gap until its replacement is available, as an updated pod would.
func TestRemovingAPodLeavesRoomForOneUpdateFewer(t *testing.T) {
	w := newWorld(1, down, down)
	b, pods := w.newBuilder()
	b.Remove(pods[0], rollout.Delete{Pod: pods[0].Pod})

	r := rollout.New(w.workload, ordinalKind{}, w.goal, pods)
	r.UpdatePods(b, r.Queue(pods[1:]))
	expectEqual(t, waitsOf(b), byPod{"db-1": rollout.WaitForBudget})
}

// leaderKind adds a gate and an action of its own: db-2 waits for a backup, and a pod steps down before it restarts.
type leaderKind struct{ ordinalKind }

type StepDown struct{ pod *corev1.Pod }

func (a StepDown) Subject() *corev1.Pod { return a.pod }

func (leaderKind) Gates() rollout.Gates {
	return rollout.Gates{func(pod *rollout.Pod, _ *rollout.Route) *rollout.Wait {
		if pod.Name != "db-2" {
			return nil
		}
		return &rollout.Wait{Reason: "Backup"}
	}}
}

func (leaderKind) BeforeRestart(pod *rollout.Pod) (rollout.Action, *rollout.Wait) {
	return StepDown{pod: pod.Pod}, nil
}

func TestKindsGateCostsNoBudgetAndItsStepBeforeARestartDoes(t *testing.T) {
	b := newWorld(1, availablePods(3)...).plan(leaderKind{})
	expectEqual(t, actionsOf(b), byPod{"db-1": "StepDown"})
	expectEqual(t, waitsOf(b), byPod{"db-2": "Backup", "db-0": rollout.WaitForBudget})
}
