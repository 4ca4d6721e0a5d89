package plan

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
)

// hooked has the named hook, which the label "hook" and the finalizer "a/hook" arm.
func (w *world) hooked(name string, markNotReady bool) *world {
	hook := &v1alpha1.LifecycleHook{LabelsHandler: map[string]string{"hook": "on"}, FinalizersHandler: []string{"a/hook"}, MarkPodNotReady: markNotReady}
	w.Set.Spec.Lifecycle = map[string]*v1alpha1.Lifecycle{"preNormal": {PreNormal: hook}, "inPlaceUpdate": {InPlaceUpdate: hook}, "preDelete": {PreDelete: hook}}[name]
	return w
}

func mark(pod *corev1.Pod, marks string) {
	delete(pod.Labels, "hook")
	if pod.Finalizers = nil; marks != "none" {
		pod.Finalizers = []string{"a/hook"}
	}
	if marks == "all" {
		pod.Labels["hook"] = "on"
	}
}

func TestLifecycleTransitions(t *testing.T) {
	for _, c := range []struct {
		hook, spec, pod string
		from            v1alpha1.LifecycleState
		marks           string
		// want is what was done, the state, and whether KruisePodReady holds the pod. "!" after the hook sets markPodNotReady.
		want string
	}{
		{"preNormal", "", "n", "PreparingNormal", "some", "[] PreparingNormal"},
		{"preNormal", "", "n", "PreparingNormal", "all", "[] Normal"},
		{"preNormal", "", "n", "Normal", "none", "[] Normal"},

		{"inPlaceUpdate!", "", "o", "Normal", "some", "[] PreparingUpdate held"},
		{"inPlaceUpdate", "", "o", "PreparingNormal", "all", "[] PreparingUpdate"},
		{"inPlaceUpdate", "", "o", "Normal", "none", "[update] Updated"},
		{"inPlaceUpdate!", "", "o", "PreparingUpdate", "some", "[] PreparingUpdate held"},
		{"inPlaceUpdate!", "", "o", "PreparingUpdate", "none", "[update] Updated"},
		{"inPlaceUpdate", "", "n", "Updated", "some", "[] Updated"},
		{"inPlaceUpdate", "", "n", "Updated", "all", "[] Normal"},
		{"inPlaceUpdate!", "", "o", "Updated", "none", "[] PreparingUpdate held"},
		// The ways out: a revert, a partition, a pause, another strategy, and no hook any more.
		{"inPlaceUpdate!", "", "n", "PreparingUpdate", "all", "[] Normal"},
		{"inPlaceUpdate!", "", "n", "PreparingUpdate", "none", "[] Updated"},
		{"inPlaceUpdate!", "P=1", "o", "PreparingUpdate", "all", "[] Normal"},
		{"inPlaceUpdate!", "paused", "o", "PreparingUpdate", "some", "[] Updated"},
		{"inPlaceUpdate!", "ReCreate", "o", "PreparingUpdate", "all", "[-old] PreparingUpdate held"},
		{"", "", "n", "Updated", "none", "[] Normal"},

		{"preDelete!", "R=0", "n", "Normal", "some", "[] PreparingDelete held"},
		{"preDelete", "ReCreate", "o", "Normal", "all", "[] PreparingDelete"},
		{"preDelete", "R=0", "n", "Normal", "none", "[-new] Normal"},
		{"preDelete", "R=0", "n", "PreparingDelete", "some", "[] PreparingDelete"},
		{"preDelete", "R=0", "n", "PreparingDelete", "none", "[-new] PreparingDelete"},
		{"preDelete", "", "n", "PreparingDelete", "all", "[] PreparingNormal"},
		{"preDelete!", "", "n", "PreparingDelete", "all", "[] PreparingDelete held"},
		{"preDelete", "specified=1", "n", "PreparingDelete", "all", "[] PreparingDelete"},
		{"preDelete", "ReCreate", "o", "PreparingDelete", "all", "[] PreparingDelete"},
		{"", "R=0", "n", "PreparingDelete", "all", "[-new] PreparingDelete"},
	} {
		name, notReady := strings.CutSuffix(c.hook, "!")
		w := newWorld("U=1"+inPlace, c.pod).hooked(name, notReady)
		w.configure(c.spec)
		pod := w.Pods[0]
		mark(pod, c.marks)
		HooksOf(w.Set).Enter(pod, c.from, w.now)

		got := fmt.Sprint(w.apply(), " ", lifecycle.StateOf(pod))
		if podstate.Is(pod, v1alpha1.KruisePodReady, corev1.ConditionFalse) {
			got += " held"
		}
		if got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
		if c.from == "Updated" && lifecycle.StateOf(pod) == "PreparingUpdate" && !lifecycle.Armed(w.Set.Spec.Lifecycle.InPlaceUpdate, pod) {
			t.Errorf("%+v: the hook was not armed again", c)
		}
	}
}

func TestHeldPodsCountAgainstTheBudgetAndBlockNoOtherDeletion(t *testing.T) {
	w := newWorld("U=2"+inPlace, "ooooo").hooked("inPlaceUpdate", false)
	for _, pod := range w.Pods {
		mark(pod, "all")
	}
	w.apply()
	w.apply()
	expectEqual(t, w.status().AvailableReplicas, 3)

	w = newWorld("R=3", "nnnn").hooked("preDelete", false)
	mark(w.Pods[3], "all")
	expectEqual(t, w.apply(), nil)
	w.configure("R=1")
	expectEqual(t, w.apply(), []string{"-new", "-new"})
}

func TestExcludePreparingDelete(t *testing.T) {
	w := newWorld("U=1 specified=0", "nn").hooked("preDelete", false)
	w.configure("specified=1")
	mark(w.Pods[0], "all")
	w.apply()
	expectEqual(t, w.apply(), nil)
	w.Set.Labels = map[string]string{v1alpha1.ExcludePreparingDeleteLabel: "true"}
	expectEqual(t, w.apply(), []string{"+new"})
}

func TestOthersHoldsOnReadinessStay(t *testing.T) {
	w := newWorld("", "n")
	const foreign = `{"userAgent":"other","key":"k"}`
	podstate.ReplaceCondition(w.Pods[0], corev1.PodCondition{
		Type: v1alpha1.KruisePodReady, Status: corev1.ConditionFalse, Message: `[{"userAgent":"Lifecycle","key":"preUpdateHook"},` + foreign + `]`,
	}, w.now)
	w.apply()
	expectEqual(t, podstate.Condition(w.Pods[0], v1alpha1.KruisePodReady).Message, "["+foreign+"]")
	expectEqual(t, w.plan().Actions, nil)
}
