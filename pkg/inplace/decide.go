package inplace

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// step is one write of an update. Policy.prepare builds it.
type step int

// The steps, in the order in which an update takes those that it needs.
const (
	// stepCloseGate takes the pod out of service and records nothing. It stands in for stepDrain
	// when stepApply follows at once.
	stepCloseGate step = iota + 1
	// stepDrain takes the pod out of service if the change needs that, and parks the change.
	stepDrain
	// stepResize writes the CPU and memory of the containers and the pod.
	stepResize
	// stepApply writes the images and the metadata, and records the baselines.
	stepApply
	// stepRecord only adds to the state record: a refused resize, or instances to watch.
	stepRecord
	// stepServe opens the gate while the update goes on.
	stepServe
	// stepOpenGate ends the update.
	stepOpenGate
)

// decision is what an update does next: it takes a step if one is Due, and otherwise waits.
type decision struct {
	Progress
	step step
	// watch maps containers to the instances that stepRecord starts to watch.
	watch map[string]string
	// batchDone says that all that was applied so far has taken effect and is ready.
	batchDone bool
}

func due(next step) decision {
	return decision{
		Progress: Progress{Due: true},
		step:     next,
	}
}

func waiting(progress Progress) decision {
	return decision{Progress: progress}
}

// decide picks what the update does next, and describes its progress.
func (p Policy) decide(pod *corev1.Pod, u update, now time.Time) decision {
	next := p.nextStep(pod, u, now)
	next.Phase = u.phase
	next.Abandoned = u.state.Abandoned
	next.From = u.state.PreviousRevision
	next.RestartOnly = u.state.RestartOnly
	if u.onlyAnnounced {
		// The pod has never left the target's revision.
		next.From = u.target.Revision
	}
	return next
}

func (p Policy) nextStep(pod *corev1.Pod, u update, now time.Time) decision {
	switch {
	case u.onlyAnnounced:
		// The pod was drained for a revision that is no longer wanted.
		return due(stepOpenGate)
	case u.phase == PhaseDraining:
		return decidePending(pod, u, now)
	case u.phase == PhaseRestarting:
		return p.decideApplied(pod, u, now)
	case gateUnset(pod):
		return due(stepOpenGate)
	default:
		return waiting(Progress{})
	}
}

// decidePending leads up to applying the pending change: drain, wait for the grace period, resize, apply.
func decidePending(pod *corev1.Pod, u update, now time.Time) decision {
	effect := u.effect(pod)
	drains := u.target.drains(effect)
	if drains && !drained(pod) {
		return due(stepDrain)
	}
	if effect.Disturbs() && !underWay(pod) {
		// The pod stays in service, but its gate has yet to show the update.
		return due(stepDrain)
	}

	// A pod without a node has never served, and needs no grace period.
	if drains && u.gracePeriod > 0 && pod.Spec.NodeName != "" {
		if end := u.graceEnd(pod, now); now.Before(end) {
			return waiting(Progress{NextAt: end})
		}
	}

	// Resources go first, so that a container which restarts has them.
	if effect.Resizes && u.target.effectOf(u.dueResize(pod), pod, stopOverrides{}).Resizes {
		return decideResize(u)
	}
	return due(stepApply)
}

// graceEnd returns when the drained pod will have been out of service for its whole grace period.
func (u update) graceEnd(pod *corev1.Pod, now time.Time) time.Time {
	since := u.drainedAt
	if ready := podstate.Condition(pod, corev1.PodReady); ready != nil {
		// A status write that the kubelet had in flight may have made the pod Ready once more.
		// That time is by the node's clock, so one in the future is ignored.
		unreadyAt := ready.LastTransitionTime.Time
		if unreadyAt.After(since) && !unreadyAt.After(now) {
			since = unreadyAt
		}
	}
	return since.Add(u.gracePeriod)
}

func decideResize(u update) decision {
	if refusal := u.state.ResizeRefusal; refusal != "" {
		return waiting(Progress{Obstacle: "the cluster does not resize its resources: " + refusal})
	}
	// The resize subresource writes no annotation, so a drain must have put the resize on record.
	parked := u.phase == PhaseDraining && !u.lost
	if !parked {
		return due(stepDrain)
	}
	return due(stepResize)
}

// decideApplied follows an applied change: wait for the kubelet, then go on to the next batch or open the gate.
func (p Policy) decideApplied(pod *corev1.Pod, u update, now time.Time) decision {
	applied := u.checkCompletion(pod, now)
	done := applied.done
	if p.Completed != nil {
		done = p.Completed(pod, done)
	}
	if !done && p.mayOpenEarly(pod, u) {
		return due(stepServe)
	}
	if !done {
		return decideIncomplete(pod, u, applied, now)
	}
	if !u.state.hasLaterBatches() {
		return due(stepOpenGate)
	}
	if anyUnready(pod, u.state.PreCheck.Containers) {
		return waiting(Progress{Waiting: "containers of a higher launch priority are not ready"})
	}

	u.state.PreCheck = preCheck{}
	next := decidePending(pod, u, now)
	next.batchDone = true
	return next
}

func decideIncomplete(pod *corev1.Pod, u update, applied completion, now time.Time) decision {
	// If the node has given away what the pod had, there is no further way back. The pod then serves with what it has.
	awaited := applied
	cannotGoBack := u.state.Abandoned && applied.obstacle != "" && drained(pod)
	if cannotGoBack {
		awaited = u.completionWithoutResizes(pod, now)
		applied.recheck.At(awaited.recheck.Earliest())
	}
	if len(awaited.watch) > 0 {
		next := due(stepRecord)
		next.watch = awaited.watch
		return next
	}
	if cannotGoBack && awaited.done {
		next := due(stepServe)
		next.Obstacle = applied.obstacle
		next.Waiting = applied.waiting
		return next
	}
	return waiting(Progress{
		NextAt:   applied.recheck.Earliest(),
		Obstacle: applied.obstacle,
		Waiting:  applied.waiting,
	})
}

// anyUnready passes over containers that the pod does not have.
func anyUnready(pod *corev1.Pod, containers []string) bool {
	return slices.ContainsFunc(containers, func(name string) bool {
		return podstate.Container(&pod.Spec, name) != nil && !podstate.ContainerStatus(pod, name).Ready
	})
}
