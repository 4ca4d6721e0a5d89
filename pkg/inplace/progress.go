package inplace

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/podstate"
)

// Phase is how far a pod's update has come.
type Phase string

const (
	// PhaseIdle means that no update is under way.
	PhaseIdle Phase = "Idle"
	// PhaseDraining means that the update has begun and the pod's spec has not changed yet.
	PhaseDraining Phase = "Draining"
	// PhaseRestarting means that the spec has changed and the kubelet has yet to follow.
	PhaseRestarting Phase = "Restarting"
)

// Progress is the state of a pod's update.
type Progress struct {
	Phase Phase
	// Due says that Advance would write now.
	Due bool
	// NextAt is when to call Advance even if the pod has not changed; zero for never.
	NextAt time.Time
	// Obstacle says why the update cannot be expected to complete: a resize that the cluster
	// cannot make, or a daemon or kubelet that does not act. Replace the pod, or start another update.
	Obstacle string
	// Waiting says what an applied change waits for, unless that is a container which fails to start.
	Waiting string
	// From is the revision that the pod had before the update, if Start was told.
	From string
	// Abandoned says that the update under way was started with Target.Abandon.
	Abandoned bool
}

// Inspect returns the pod's progress toward the revision that its labels name.
func (p Policy) Inspect(pod *corev1.Pod, target Target, now time.Time) Progress {
	return p.decide(pod, p.readUpdate(pod, target), now).Progress
}

// step is the next write of an update.
type step int

const (
	stepNone step = iota
	// stepLeave is a drain that parks nothing, for a change that follows at once.
	stepLeave
	stepDrain
	stepResize
	stepApply
	stepNote
	// stepServe puts the pod back in service while its update goes on.
	stepServe
	stepOpenGate
)

type decision struct {
	Progress
	step step
	// watch is for stepNote.
	watch map[string]string
	// batchDone says that all that was applied so far has taken effect and is ready.
	batchDone bool
}

func (p Policy) decide(pod *corev1.Pod, u update, now time.Time) (d decision) {
	switch u.phase {
	case PhaseIdle:
		if podstate.HasGate(pod, gate) && podstate.Condition(pod, gate) == nil {
			d.step = stepOpenGate
		}
	case PhaseDraining:
		if d.step = stepOpenGate; !u.untouched {
			d = decidePending(pod, u, now)
		}
	case PhaseRestarting:
		d = p.decideApplied(pod, u, now)
	}
	d.Phase, d.Due = u.phase, d.step != stepNone
	d.From, d.Abandoned = u.state.PreviousRevision, u.state.Abandoned
	if u.untouched {
		d.From = u.target.Revision
	}
	return d
}

// decidePending picks the next step toward applying the pending change.
func decidePending(pod *corev1.Pod, u update, now time.Time) decision {
	effect := u.effect(pod)
	resizes := effect.Resizes && u.target.effectOf(u.dueResize(pod), pod, stopList{}).Resizes
	switch drains := u.target.drains(effect); {
	case drains && !drained(pod), effect.Disturbs() && !underWay(pod):
		return decision{step: stepDrain}
	case drains && u.gracePeriod > 0 && pod.Spec.NodeName != "" && now.Before(u.graceEnd(pod, now)):
		return decision{Progress: Progress{NextAt: u.graceEnd(pod, now)}}
	case resizes && u.state.ResizeRefusal != "":
		return decision{Progress: Progress{Obstacle: "the cluster does not resize its resources: " + u.state.ResizeRefusal}}
	// Resources go first, so that a container which restarts has them.
	case resizes && u.phase == PhaseDraining && !u.lost:
		return decision{step: stepResize}
	case resizes:
		return decision{step: stepDrain} // parks the change, so that the resize is on record
	default:
		return decision{step: stepApply}
	}
}

func (u update) graceEnd(pod *corev1.Pod, now time.Time) time.Time {
	// A status write that the kubelet had in flight may have made the pod Ready once more.
	// That time is by the node's clock, so one in the future is ignored.
	since := u.drainedAt
	if ready := podstate.Condition(pod, corev1.PodReady); ready != nil && ready.LastTransitionTime.After(since) && !ready.LastTransitionTime.After(now) {
		since = ready.LastTransitionTime.Time
	}
	return since.Add(u.gracePeriod)
}

func (p Policy) decideApplied(pod *corev1.Pod, u update, now time.Time) decision {
	c := checkCompletion(pod, &u.state, now)
	if p.Completed != nil {
		c.done = p.Completed(pod, c.done)
	}
	switch {
	case !c.done && len(c.watch) > 0:
		return decision{step: stepNote, watch: c.watch}
	// The node has given away what the pod had. There is no further way back, so the pod serves with what it has.
	case c.obstacle != "" && u.state.Abandoned && drained(pod) && lacksOnlyResources(pod, u.state, now):
		return decision{step: stepServe, Progress: Progress{Obstacle: c.obstacle, Waiting: c.waiting}}
	case !c.done:
		return decision{Progress: Progress{NextAt: c.recheck.Earliest(), Obstacle: c.obstacle, Waiting: c.waiting}}
	case len(u.state.NextImages)+len(u.state.NextStops)+len(u.state.NextMetadata)+len(u.state.NextResources) == 0:
		return decision{step: stepOpenGate}
	case slices.ContainsFunc(u.state.PreCheck.Containers, func(name string) bool {
		return podstate.Container(&pod.Spec, name) != nil && !podstate.ContainerStatus(pod, name).Ready
	}):
		return decision{Progress: Progress{Waiting: "containers of a higher launch priority are not ready"}}
	default:
		u.state.PreCheck = preCheck{}
		d := decidePending(pod, u, now)
		d.batchDone = true
		return d
	}
}
