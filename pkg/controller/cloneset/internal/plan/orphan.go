package plan

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// LeftItsSet reports whether a CloneSet made this pod, it still runs, and it is no member of any.
func LeftItsSet(pod *corev1.Pod) bool {
	id, hasID := pod.Labels[v1alpha1.InstanceIDLabel]
	owned := apiobject.CloneSet.ControllerOf(pod) != nil
	if !podstate.Active(pod) || !podstate.HasGate(pod, v1alpha1.InPlaceUpdateReady) {
		return false
	}
	if hasID {
		return !owned && strings.HasSuffix(pod.Name, "-"+id)
	}
	return owned || (metav1.GetControllerOfNoCopy(pod) == nil && lifecycle.StateOf(pod) != "")
}

// OrphanPlan is the next step that brings a pod which has left its set into service.
type OrphanPlan struct {
	// Action is nil if there is nothing to do now, or else an AdvanceUpdate, AbandonUpdate, Launch or Maintain.
	Action rollout.Action
	// WakeAt is when to plan again even if the pod has not changed; zero for never.
	WakeAt time.Time
	// Done says that the pod needs nothing more.
	Done bool
}

// PlanOrphan finishes what the set had begun: nobody else would open the pod's gates or lift its holds.
// An update under way is completed, with its grace period, since the pod's labels already name that revision.
func PlanOrphan(pod *corev1.Pod, now time.Time) OrphanPlan {
	target := inplace.Target{Revision: pod.Labels[appsv1.ControllerRevisionHashLabelKey]}
	progress := inplace.Policy{}.Inspect(pod, target, now)
	updating := progress.Phase != inplace.PhaseIdle
	if action := rollout.StepOfOrphan(pod, target, progress); action != nil {
		return OrphanPlan{Action: action}
	}
	if step := launchorder.Next(pod); step != nil {
		return OrphanPlan{Action: rollout.Launch{Pod: pod, Step: step}}
	}
	// An unscheduled pod cannot be ready, and a write would race the scheduler's.
	if updating || pod.Spec.NodeName == "" {
		return OrphanPlan{WakeAt: progress.NextAt}
	}

	upkeep := Upkeep{OpenGates: len(unsetGates(pod)) > 0}
	state := stateAfterLeaving(pod)
	if !(lifecycle.Hooks{}).IsIn(pod, state) {
		upkeep.State = state
	}
	if upkeep.OpenGates || upkeep.State != "" {
		return OrphanPlan{Action: Maintain{Pod: pod, Upkeep: upkeep, OnlyIfUnchanged: true}}
	}
	launching := pod.Annotations[v1alpha1.LaunchProgressAnnotation] != "" &&
		pod.Annotations[v1alpha1.LaunchCompletedAnnotation] != "true"
	return OrphanPlan{Done: !launching}
}

// stateAfterLeaving tells a hook's controller to take the pod back into service. It stops
// short of Normal, so that a set which adopts the pod still waits for that controller.
func stateAfterLeaving(pod *corev1.Pod) v1alpha1.LifecycleState {
	switch state := lifecycle.StateOf(pod); state {
	case v1alpha1.LifecycleStatePreparingDelete:
		return v1alpha1.LifecycleStatePreparingNormal
	case v1alpha1.LifecycleStatePreparingUpdate, v1alpha1.LifecycleStateUpdating:
		return v1alpha1.LifecycleStateUpdated
	case "":
		return v1alpha1.LifecycleStateNormal
	default:
		return state
	}
}
