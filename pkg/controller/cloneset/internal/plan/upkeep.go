package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

var readinessGates = []corev1.PodConditionType{v1alpha1.InPlaceUpdateReady, v1alpha1.KruisePodReady}

// Upkeep is the bookkeeping that a pod lacks. All of it fits one write to the pod's status. The zero value is none.
type Upkeep struct {
	OpenGates bool
	// State is the lifecycle state to be in, with its readiness holds; empty if the pod is.
	State v1alpha1.LifecycleState
	// EndUpdateHold lets a pod serve in mid-update, which its inPlaceUpdate hook has taken out of service.
	EndUpdateHold bool
	// Arm puts back the marks of the inPlaceUpdate hook.
	Arm bool
	// TemplateHash is set if the pod lacks that label.
	TemplateHash string
	// EndSurge makes a surge pod an ordinary one.
	EndSurge bool
	// ForgetAbandoned drops the note of an abandoned update to a revision that is no longer wanted.
	ForgetAbandoned bool
}

// ApplyTo edits a copy of a pod.
func (u Upkeep) ApplyTo(pod *corev1.Pod, hooks lifecycle.Hooks, now time.Time) {
	if u.OpenGates {
		for _, gate := range unsetGates(pod) {
			podstate.SetCondition(pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue}, now)
		}
	}
	if u.State != "" {
		hooks.Enter(pod, u.State, now)
	}
	if u.EndUpdateHold {
		lifecycle.EndUpdateHold(pod, now)
	}
	if u.Arm {
		lifecycle.Arm(hooks.InPlaceUpdate, pod)
	}
	if u.TemplateHash != "" {
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = u.TemplateHash
	}
	if u.EndSurge {
		delete(pod.Annotations, v1alpha1.SurgeAnnotation)
	}
	if u.ForgetAbandoned {
		delete(pod.Annotations, v1alpha1.AbandonedUpdateAnnotation)
	}
}

// entersHook reports whether the pod enters a hook that takes it from the budget.
func (u Upkeep) entersHook() bool {
	return u.State == v1alpha1.LifecycleStatePreparingUpdate || u.State == v1alpha1.LifecycleStatePreparingDelete
}

// upkeepToEnter returns what the pod lacks to be in a state.
func upkeepToEnter(hooks lifecycle.Hooks, pod *corev1.Pod, state v1alpha1.LifecycleState) Upkeep {
	upkeep := Upkeep{OpenGates: len(unsetGates(pod)) > 0}
	if !hooks.IsIn(pod, state) {
		upkeep.State = cmp.Or(state, v1alpha1.LifecycleStateNormal)
	}
	if _, found := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; !found {
		upkeep.TemplateHash = revision.Hash(pod.Labels[appsv1.ControllerRevisionHashLabelKey])
	}
	return upkeep
}

func unsetGates(pod *corev1.Pod) (gates []corev1.PodConditionType) {
	for _, gate := range readinessGates {
		if podstate.Condition(pod, gate) == nil && podstate.HasGate(pod, gate) {
			gates = append(gates, gate)
		}
	}
	return gates
}

// maintainPods serves the pods that no other phase chose: it moves on the updates that are under way,
// and keeps up the bookkeeping of the rest. No pause, strategy or budget holds this back.
func maintainPods(b *rollout.Builder, set *set, r *rollout.Rollout, pods pods, extras rollout.Pods) {
	r.AdvancePods(b, func(pod *rollout.Pod) rollout.Action {
		// Its update began before its gates were first opened, and may never end.
		if pod.Updating() && pod.Spec.NodeName != "" && len(unsetGates(pod.Pod)) > 0 {
			return Maintain{Pod: pod.Pod, Upkeep: Upkeep{OpenGates: true}}
		}
		if hasNoWayBack(pod) && lifecycle.HasUpdateHold(pod.Pod) {
			return Maintain{Pod: pod.Pod, Upkeep: Upkeep{EndUpdateHold: true}}
		}
		state, due := stateToMaintain(set, pod, b.StaysInHook(pod))
		if !due {
			return nil
		}
		upkeep := upkeepToEnter(set.hooks, pod.Pod, state)
		tookAPlace := isSurgePod(pod.Pod) && pods.stays(pod) && !slices.Contains(extras, pod)
		upkeep.EndSurge = tookAPlace && set.selector != nil
		upkeep.ForgetAbandoned = hasObsoleteNote(r.Goal, pod)
		if upkeep == (Upkeep{}) {
			return nil
		}
		// A hook's markPodNotReady costs nothing only while the pod is still down.
		isFree := upkeep.entersHook() && pod.Health == rollout.Down && !inPreDeleteHook(pod)
		return Maintain{Pod: pod.Pod, Upkeep: upkeep, OnlyIfUnchanged: isFree}
	})
	rollout.ReportEdits(b, pods.active.Filter(pods.stays))
}

// hasNoWayBack reports whether the pod can neither finish its update nor undo it, and is to serve as it is.
func hasNoWayBack(pod *rollout.Pod) bool {
	isStuck := pod.State == v1alpha1.LifecycleStateUpdating && pod.Progress.Abandoned && pod.Progress.Obstacle != ""
	return isStuck && podstate.Is(pod.Pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionTrue)
}

// stateToMaintain returns the lifecycle state for a pod, or false if the pod should get no write now.
func stateToMaintain(set *set, pod *rollout.Pod, staysInHook bool) (state v1alpha1.LifecycleState, due bool) {
	switch {
	// markPodNotReady was turned on during its wait, and the budget may be spent by now.
	case staysInHook && pod.Health > rollout.Down && lifecycle.MarksNotReady(set.hooks.InPlaceUpdate):
		return "", false
	case staysInHook, inPreDeleteHook(pod):
		return pod.State, true
	case pod.Updating():
		return "", false
	// An unscheduled pod cannot be ready, and a write would race the scheduler's.
	case pod.Spec.NodeName == "" && pod.State == v1alpha1.LifecycleStatePreparingNormal:
		return "", false
	case awaitsPolicy(pod.Pod):
		return "", false
	default:
		return set.hooks.Settled(pod.Pod), true
	}
}

// awaitsPolicy reports whether the admission policy may yet open the pod's gates. It does so in the kubelet's first
// write, which comes before any container has started. Without the policy, that write brings the sync that opens them.
func awaitsPolicy(pod *corev1.Pod) bool {
	return podstate.Condition(pod, corev1.PodReady) == nil && metav1.HasLabel(pod.ObjectMeta, v1alpha1.OpenGatesLabel)
}

// hasObsoleteNote reports whether the pod remembers an abandoned update that no longer stands in its way.
func hasObsoleteNote(goal *rollout.Goal, pod *rollout.Pod) bool {
	if _, found := pod.Annotations[v1alpha1.AbandonedUpdateAnnotation]; !found || goal.Target == nil {
		return false
	}
	if pod.AwaitsRestart() && rollout.AbandonedCause(pod.Pod, pod.Revision) != "" {
		return false
	}
	return goal.IsUpdated(pod) || rollout.AbandonedCause(pod.Pod, goal.Target) == ""
}
