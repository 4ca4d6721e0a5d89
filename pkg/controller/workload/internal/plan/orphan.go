package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// OrphanPlan is the next step for a pod that no workload serves any more: its workload has opted out or is gone,
// or the pod has left it.
type OrphanPlan struct {
	// Action is nil, or else an AdvanceUpdate or AbandonUpdate.
	Action rollout.Action
	// DropLabel says to remove the label that marked the pod as from before an opt-in.
	DropLabel bool
	// WakeAt is when to plan again even if the pod has not changed; zero for never.
	WakeAt time.Time
	// Done says that the pod needs nothing more.
	Done bool
}

// PlanOrphan finishes the update that is under way, since nobody else would open the pod's gate.
func PlanOrphan(pod *corev1.Pod, now time.Time) OrphanPlan {
	if !podstate.Active(pod) {
		return OrphanPlan{Done: true}
	}
	own := OwnTarget(pod)
	progress := Policy().Inspect(pod, own, now)
	switch {
	case progress.Phase != inplace.PhaseIdle:
		return OrphanPlan{Action: rollout.StepOfOrphan(pod, own, progress), WakeAt: progress.NextAt}
	case hasUnsetGate(pod):
		return OrphanPlan{Action: rollout.AdvanceUpdate{Pod: pod, Target: own}}
	case isPending(pod):
		return OrphanPlan{DropLabel: true}
	default:
		return OrphanPlan{Done: true}
	}
}

// PlanLastStep is PlanOrphan for an uninstall. The admission policy is gone by then, so it also opens the gate of a
// pod that the kubelet has yet to report.
func PlanLastStep(pod *corev1.Pod, now time.Time) OrphanPlan {
	p := PlanOrphan(pod, now)
	if p.Done && podstate.Active(pod) && lacksGateCondition(pod) {
		return OrphanPlan{Action: rollout.AdvanceUpdate{Pod: pod, Target: OwnTarget(pod)}}
	}
	return p
}

// OwnTarget is the revision that the pod's labels name, as far as the pod alone can tell.
func OwnTarget(pod *corev1.Pod) inplace.Target {
	target := inplace.Target{Revision: rollout.RevisionLabel(pod), Decorate: FollowUpdate}
	if !podstate.HasGate(pod, v1alpha1.InPlaceUpdateReady) {
		target.NoDrain = rollout.ContainerNames(&pod.Spec)
	}
	return target
}
