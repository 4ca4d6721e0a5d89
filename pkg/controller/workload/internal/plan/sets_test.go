package plan

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

func replaces(pod string) outcome {
	return outcome{Actions: actions{pod: "Recreate"}, Reason: berthv1alpha1.ReasonUpdating}
}

func TestAStatefulSet(t *testing.T) {
	runCases(t, onDeleteStatefulSet, map[string]planCase{
		"starts with the highest ordinal":    {want: updates("web-3")},
		"starts with a broken pod":           {given: func(w *world) { w.crash(w.Pods[1]) }, want: updates("web-1")},
		"stops a broken revision at one pod": {given: (*world).breakHighestPod, want: waits},
		"repairs that pod after a revert": {
			given: func(w *world) {
				w.breakHighestPod()
				w.revertTemplate()
			},
			want: updates("web-3"),
		},
		"repairs that pod after a fix": {
			given: func(w *world) {
				w.breakHighestPod()
				w.statefulSet().Spec.Template = templateWith("fixed")
				w.storeRevision("web-fixed", templateWith("fixed"))
			},
			want: updates("web-3"),
		},
		"passes over a pod that it is scaling away": {
			given: func(w *world) { *w.statefulSet().Spec.Replicas = 3 },
			want:  updates("web-2"),
		},
		"replaces a pod for a new variable": {given: (*world).addVariable, want: replaces("web-3")},
		"replaces no pod for a new variable with a mistyped tag": {
			given: func(w *world) {
				w.addVariable()
				w.startDaemon(notFound)
			},
			want: outcome{Reason: v1alpha1.ReasonImageNotFound},
		},
		"is left alone under RollingUpdate": {
			given: func(w *world) {
				w.statefulSet().Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
			},
			want:        outcome{Reason: berthv1alpha1.ReasonInvalidStrategy},
			wantMessage: "RollingUpdate, not OnDelete",
		},
		"is rolled back in place after its deadline": {
			given: func(w *world) {
				w.annotate(v1alpha1.AutoRollbackAnnotation, "true")
				w.breakHighestPod()
				w.timeOut()
			},
			want: outcome{Actions: actions{"web-3": "StartUpdate"}, Reason: v1alpha1.ReasonRolledBack},
		},
		"is not rolled back by a new pod, which would be broken too": {
			given: func(w *world) {
				w.annotate(v1alpha1.AutoRollbackAnnotation, "true")
				w.addVariable()
				w.breakHighestPod()
				w.timeOut()
			},
			want:        outcome{Reason: v1alpha1.ReasonRolledBack},
			wantMessage: "so revert that",
		},
	})
}

func TestADaemonSet(t *testing.T) {
	runCases(t, onDeleteDaemonSet, map[string]planCase{
		"updates one pod at a time": {want: updates("web-0")},
		"is paused by the annotation": {
			given: func(w *world) { w.annotate(berthv1alpha1.PausedAnnotation, "true") },
			want:  outcome{Reason: berthv1alpha1.ReasonPaused},
		},
		"updates no pod with a budget of zero": {
			given:       func(w *world) { w.annotate(berthv1alpha1.MaxUnavailableAnnotation, "0%") },
			want:        outcome{Reason: berthv1alpha1.ReasonInvalidBudget},
			wantMessage: `berth.dev/max-unavailable is "0%"`,
		},
		"names a bad budget and a bad grace period together": {
			given: func(w *world) {
				w.annotate(berthv1alpha1.MaxUnavailableAnnotation, "0%")
				w.annotate(berthv1alpha1.GracePeriodAnnotation, "10s")
			},
			want:        outcome{Reason: berthv1alpha1.ReasonInvalidBudget},
			wantMessage: `a percentage of 1 or more; berth.dev/grace-period-seconds is "10s"`,
		},
		"updates no pod with a bad grace period": {
			given:       func(w *world) { w.annotate(berthv1alpha1.GracePeriodAnnotation, "10s") },
			want:        outcome{Reason: berthv1alpha1.ReasonInvalidBudget},
			wantMessage: `berth.dev/grace-period-seconds is "10s"`,
		},
		"restarts a pod with no gate, if a new one would have none": {
			given: (*world).dropGates,
			want:  updates("web-0"),
		},
		"replaces a pod with no gate, if a new one would have it": {
			given: func(w *world) {
				admitted := w.History.Named(newRevision).Template.DeepCopy()
				admitted.Spec.ReadinessGates = w.Pods[0].Spec.ReadinessGates
				w.Admission.NewPods = map[string]*corev1.PodTemplateSpec{newRevision: admitted}
				w.dropGates()
			},
			want: replaces("web-0"),
		},
		"opens a gate that no policy has opened": {
			given: func(w *world) {
				w.revertTemplate()
				w.Pods[1].Status.Conditions = w.Pods[1].Status.Conditions[:1]
				w.crash(w.Pods[1])
			},
			want: outcome{Actions: actions{"web-1": "OpenGate"}, Reason: berthv1alpha1.ReasonUpdating},
		},
	})
}

func TestCurrentRevisionMovesOnlyAtTheEnd(t *testing.T) {
	w := onDeleteStatefulSet()
	w.updatePods(w.Pods[1:]...)
	expectEqual(t, w.plan().CurrentRevision, "")

	w.updatePods(w.Pods[0])
	expectEqual(t, w.plan().CurrentRevision, newRevision)

	w.statefulSet().Status.CurrentRevision = newRevision
	expectEqual(t, w.plan().CurrentRevision, "")
}

func TestTheMissingPolicyIsNamedUntilAPodHasTheGate(t *testing.T) {
	w := onDeleteDaemonSet()
	gates := w.Pods[0].Spec.ReadinessGates
	isNamed := func() bool {
		conditions := w.plan().Status(rollout.Failures{}).Conditions
		return meta.IsStatusConditionTrue(conditions, berthv1alpha1.ConditionNoAdmissionPolicy)
	}
	w.dropGates()
	expectEqual(t, isNamed(), true)

	w.Pods[0].Spec.ReadinessGates = gates
	expectEqual(t, isNamed(), false)
}

func TestWhenAPodGetsTheLabelThatItsControllerReads(t *testing.T) {
	for name, c := range map[string]struct {
		world *world
		gate  corev1.ConditionStatus
		phase inplace.Phase
		want  string
	}{
		"not with the drain":             {onDeleteStatefulSet(), "False", inplace.PhaseDraining, oldRevision},
		"with the change, once drained":  {onDeleteStatefulSet(), "False", inplace.PhaseRestarting, newRevision},
		"not with a change in service":   {onDeleteStatefulSet(), "True", inplace.PhaseRestarting, oldRevision},
		"at the end":                     {onDeleteStatefulSet(), "True", inplace.PhaseIdle, newRevision},
		"as a bare hash for a DaemonSet": {onDeleteDaemonSet(), "True", inplace.PhaseIdle, "new"},
		"never for a Deployment":         {heldDeployment(), "True", inplace.PhaseIdle, ""},
	} {
		t.Run(name, func(t *testing.T) {
			pod := c.world.Pods[0]
			c.world.updatePods(pod)
			c.world.setCondition(pod, v1alpha1.InPlaceUpdateReady, c.gate)

			FollowUpdate(pod, c.phase)

			expectEqual(t, pod.Labels[hashLabel], c.want)
		})
	}
}
