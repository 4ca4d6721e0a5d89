package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
)

// hook has two marks: a label and a finalizer.
func hook() *v1alpha1.LifecycleHook {
	return &v1alpha1.LifecycleHook{
		LabelsHandler:     map[string]string{"hook": "on"},
		FinalizersHandler: []string{"a/hook"},
	}
}

func hookThatMarksNotReady() *v1alpha1.LifecycleHook {
	h := hook()
	h.MarkPodNotReady = true
	return h
}

func (b podsBuilder) OneMark() podsBuilder  { return b.Finalizer("a/hook") }
func (b podsBuilder) AllMarks() podsBuilder { return b.OneMark().Label("hook", "on") }

// transition is what one plan does to the only pod of a set.
type transition struct {
	Done  wave
	State v1alpha1.LifecycleState
	// NotReady says that a hook keeps the pod out of service.
	NotReady bool
}

type transitionCases map[string]struct {
	set  setBuilder
	pod  podsBuilder
	want transition
}

func (cases transitionCases) run(t *testing.T) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.set.MaxUnavailable(1), c.pod)
			pod := w.Pods[0]
			done := w.apply()
			notReady := podstate.Is(pod, v1alpha1.KruisePodReady, corev1.ConditionFalse)
			expectEqual(t, transition{Done: done, State: lifecycle.StateOf(pod), NotReady: notReady}, c.want)
		})
	}
}

func TestPreNormalHook(t *testing.T) {
	set := cloneSet().InPlace().PreNormalHook(hook())
	pod := readyPods(1, newRevision)
	transitionCases{
		"a new pod waits while a mark is missing": {
			set:  set,
			pod:  pod.OneMark().InState("PreparingNormal"),
			want: transition{State: "PreparingNormal"},
		},
		"a new pod with all marks becomes Normal": {
			set:  set,
			pod:  pod.AllMarks().InState("PreparingNormal"),
			want: transition{State: "Normal"},
		},
		"a Normal pod stays so without its marks": {
			set:  set,
			pod:  pod.InState("Normal"),
			want: transition{State: "Normal"},
		},
	}.run(t)
}

func TestUpdateHook(t *testing.T) {
	set := cloneSet().InPlace().UpdateHook(hook())
	setThatMarksNotReady := cloneSet().InPlace().UpdateHook(hookThatMarksNotReady())
	oldPod, newPod := readyPods(1, oldRevision), readyPods(1, newRevision)
	transitionCases{
		"one mark is enough to enter the hook": {
			set:  setThatMarksNotReady,
			pod:  oldPod.OneMark().InState("Normal"),
			want: transition{State: "PreparingUpdate", NotReady: true},
		},
		"a pod that was never Normal enters it too": {
			set:  set,
			pod:  oldPod.AllMarks().InState("PreparingNormal"),
			want: transition{State: "PreparingUpdate"},
		},
		"a pod with no mark is updated at once": {
			set:  set,
			pod:  oldPod.InState("Normal"),
			want: transition{Done: wave{Update: 1}, State: "Updated"},
		},
		"one mark is enough to hold a pod in the hook": {
			set:  setThatMarksNotReady,
			pod:  oldPod.OneMark().InState("PreparingUpdate"),
			want: transition{State: "PreparingUpdate", NotReady: true},
		},
		"the update starts once the marks are gone": {
			set:  setThatMarksNotReady,
			pod:  oldPod.InState("PreparingUpdate"),
			want: transition{Done: wave{Update: 1}, State: "Updated"},
		},
		"an updated pod waits while a mark is missing": {
			set:  set,
			pod:  newPod.OneMark().InState("Updated"),
			want: transition{State: "Updated"},
		},
		"an updated pod with all marks becomes Normal": {
			set:  set,
			pod:  newPod.AllMarks().InState("Updated"),
			want: transition{State: "Normal"},
		},
		"the next update enters the hook before the marks are back": {
			set:  setThatMarksNotReady,
			pod:  oldPod.InState("Updated"),
			want: transition{State: "PreparingUpdate", NotReady: true},
		},
	}.run(t)
}

func TestUpdateHookIsArmedAgainIfItHasNotFinishedWithTheLastUpdate(t *testing.T) {
	w := newWorld(
		cloneSet().MaxUnavailable(1).InPlace().UpdateHook(hookThatMarksNotReady()),
		readyPods(1, oldRevision).InState("Updated"),
	)
	w.apply()
	expectEqual(t, w.Pods[0].Labels["hook"], "on")
	expectEqual(t, w.Pods[0].Finalizers, []string{"a/hook"})
}

func TestWaysOutOfTheUpdateHook(t *testing.T) {
	set := cloneSet().InPlace().UpdateHook(hookThatMarksNotReady())
	oldPod, newPod := readyPods(1, oldRevision), readyPods(1, newRevision)
	transitionCases{
		"a pod that needs no update after all becomes Normal": {
			set:  set,
			pod:  newPod.AllMarks().InState("PreparingUpdate"),
			want: transition{State: "Normal"},
		},
		"a pod that needs no update after all waits for its marks": {
			set:  set,
			pod:  newPod.InState("PreparingUpdate"),
			want: transition{State: "Updated"},
		},
		"a partition puts the pod back in service": {
			set:  set.Partition(1),
			pod:  oldPod.AllMarks().InState("PreparingUpdate"),
			want: transition{State: "Normal"},
		},
		"a pause puts the pod back in service": {
			set:  set.Paused(),
			pod:  oldPod.OneMark().InState("PreparingUpdate"),
			want: transition{State: "Updated"},
		},
		"ReCreate deletes the pod": {
			set:  set.ReCreate(),
			pod:  oldPod.AllMarks().InState("PreparingUpdate"),
			want: transition{Done: wave{DeleteOld: 1}, State: "PreparingUpdate", NotReady: true},
		},
		"removing the hook makes the pod Normal": {
			set:  cloneSet().InPlace(),
			pod:  newPod.InState("Updated"),
			want: transition{State: "Normal"},
		},
	}.run(t)
}

func TestPreDeleteHook(t *testing.T) {
	set := cloneSet().InPlace().PreDeleteHook(hook())
	setThatMarksNotReady := cloneSet().InPlace().PreDeleteHook(hookThatMarksNotReady())
	oldPod, newPod := readyPods(1, oldRevision), readyPods(1, newRevision)
	transitionCases{
		"one mark is enough to enter the hook on scale-in": {
			set:  setThatMarksNotReady.Replicas(0),
			pod:  newPod.OneMark().InState("Normal"),
			want: transition{State: "PreparingDelete", NotReady: true},
		},
		"a pod that an update replaces enters it too": {
			set:  set.ReCreate(),
			pod:  oldPod.AllMarks().InState("Normal"),
			want: transition{State: "PreparingDelete"},
		},
		"a pod with no mark is deleted at once": {
			set:  set.Replicas(0),
			pod:  newPod.InState("Normal"),
			want: transition{Done: wave{DeleteNew: 1}, State: "Normal"},
		},
		"one mark is enough to hold a pod in the hook": {
			set:  set.Replicas(0),
			pod:  newPod.OneMark().InState("PreparingDelete"),
			want: transition{State: "PreparingDelete"},
		},
		"the pod is deleted once the marks are gone": {
			set:  set.Replicas(0),
			pod:  newPod.InState("PreparingDelete"),
			want: transition{Done: wave{DeleteNew: 1}, State: "PreparingDelete"},
		},
		"a pod that is needed after all comes back": {
			set:  set,
			pod:  newPod.AllMarks().InState("PreparingDelete"),
			want: transition{State: "PreparingNormal"},
		},
		"a pod that the hook took out of service does not come back": {
			set:  setThatMarksNotReady,
			pod:  newPod.AllMarks().InState("PreparingDelete"),
			want: transition{State: "PreparingDelete", NotReady: true},
		},
		"a pod that the user asked to delete does not come back": {
			set:  set,
			pod:  newPod.SpecifiedDelete().AllMarks().InState("PreparingDelete"),
			want: transition{State: "PreparingDelete"},
		},
		"a pod that would be replaced again does not come back": {
			set:  set.ReCreate(),
			pod:  oldPod.AllMarks().InState("PreparingDelete"),
			want: transition{State: "PreparingDelete"},
		},
		"removing the hook deletes the pod": {
			set:  cloneSet().InPlace().Replicas(0),
			pod:  newPod.AllMarks().InState("PreparingDelete"),
			want: transition{Done: wave{DeleteNew: 1}, State: "PreparingDelete"},
		},
	}.run(t)
}

func TestPodsInTheUpdateHookCountAgainstTheBudget(t *testing.T) {
	w := newWorld(cloneSet().MaxUnavailable(2).InPlace().UpdateHook(hook()), readyPods(5, oldRevision).AllMarks())
	w.apply()
	w.apply()
	expectEqual(t, w.status().AvailableReplicas, 3)
}

func TestPodInThePreDeleteHookBlocksNoOtherDeletion(t *testing.T) {
	w := newWorld(
		cloneSet().Replicas(3).PreDeleteHook(hook()),
		readyPods(3, newRevision).And(readyPods(1, newRevision).AllMarks()),
	)
	expectEqual(t, w.apply(), wave{})
	w.editSet(cloneSet().Replicas(1))
	expectEqual(t, w.apply(), wave{DeleteNew: 2})
}

func TestPodInThePreDeleteHookIsReplacedOnlyIfTheSetExcludesIt(t *testing.T) {
	w := newWorld(
		cloneSet().MaxUnavailable(1).PreDeleteHook(hook()),
		readyPods(1, newRevision).SpecifiedDelete().AllMarks().And(readyPods(1, newRevision)),
	)
	w.apply()
	expectEqual(t, w.apply(), wave{})
	w.editSet(cloneSet().Label(v1alpha1.ExcludePreparingDeleteLabel, "true"))
	expectEqual(t, w.apply(), wave{CreateNew: 1})
}

func TestBrokenCanaryStaysInItsPreDeleteHookAfterARevert(t *testing.T) {
	w := newWorld(
		cloneSet().Partition(2).MaxUnavailable(1).ReCreate().PreDeleteHook(hook()),
		readyPods(2, oldRevision).And(unreadyPods(1, newRevision).AllMarks()),
	)
	w.revertTemplate()
	for range 4 {
		w.apply()
		expectEqual(t, lifecycle.StateOf(w.pod("web-03")), "PreparingDelete")
		expectEqual(t, podsWith[Maintain](w.plan()), nil)
	}
}

func TestOthersHoldsOnReadinessStay(t *testing.T) {
	const (
		own     = `{"userAgent":"Lifecycle","key":"preUpdateHook"}`
		foreign = `{"userAgent":"other","key":"k"}`
	)
	w := newWorld(cloneSet(), readyPods(1, newRevision))
	podstate.ReplaceCondition(w.Pods[0], corev1.PodCondition{
		Type:    v1alpha1.KruisePodReady,
		Status:  corev1.ConditionFalse,
		Message: "[" + own + "," + foreign + "]",
	}, w.now)
	w.apply()
	expectEqual(t, podstate.Condition(w.Pods[0], v1alpha1.KruisePodReady).Message, "["+foreign+"]")
	expectEqual(t, w.plan().Actions, nil)
}
