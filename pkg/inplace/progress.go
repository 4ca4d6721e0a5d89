package inplace

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const gate = v1alpha1.InPlaceUpdateReady

// Phase is how far a pod's update has come.
type Phase string

const (
	// PhaseIdle means that no update is under way.
	PhaseIdle Phase = "Idle"
	// PhaseDraining means that the pod is leaving service and its spec has not changed yet.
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
}

// Inspect returns the pod's progress toward the revision that its labels name.
func (p Policy) Inspect(pod *corev1.Pod, target Target, now time.Time) Progress {
	return p.decide(pod, readUpdate(pod, target), now).Progress
}

// update is what a pod's annotations and gate say.
type update struct {
	phase Phase
	// state has baselines only while applied images have yet to take effect.
	state stateRecord
	// pending is the change to apply, while draining.
	pending     Change
	drainedAt   time.Time
	gracePeriod time.Duration
	// lost says that the records are gone or damaged, so part of pending may be applied already.
	lost bool
}

// readUpdate returns the update under way. Given a target without a revision, it accepts records of any.
func readUpdate(pod *corev1.Pod, target Target) update {
	describesPod := func(revision string) bool {
		return revision != "" && (target.Revision == "" || revision == target.Revision)
	}
	condition := podstate.Condition(pod, gate)
	u := update{phase: PhaseDraining, gracePeriod: target.GracePeriod}
	if condition != nil {
		u.drainedAt = condition.LastTransitionTime.Add(time.Second) // it was rounded down
	}

	grace := readRecord[graceRecord](pod, graceKey)
	open := condition != nil && condition.Status == corev1.ConditionTrue
	if grace == nil && open {
		return update{phase: PhaseIdle}
	}
	if state := readRecord[stateRecord](pod, stateKey); state != nil && describesPod(state.Revision) {
		u.state = *state
	}
	if grace != nil && describesPod(grace.Revision) {
		if change, intact := grace.parked(); intact && (change.Restarts() || !u.state.UpdateImages) {
			u.pending, u.gracePeriod = imagesFrom(target.Template, change), time.Duration(grace.GraceSeconds)*time.Second
			if !grace.DrainTimestamp.IsZero() {
				u.drainedAt = grace.DrainTimestamp.Time
			}
			return u
		}
	}
	switch {
	case open, condition == nil && len(u.state.Baselines) == 0 && !u.state.Parked:
		return update{phase: PhaseIdle}
	case len(u.state.Baselines) > 0 && !u.state.Parked:
		u.phase = PhaseRestarting
	default:
		u.lost, u.pending = true, target.Change
		if target.Template != nil {
			u.pending = u.pending.then(wholeTemplate(target.Template))
		}
	}
	return u
}

// imagesFrom takes the change's images from the template, which nobody can have garbled.
func imagesFrom(template *corev1.PodTemplateSpec, change Change) Change {
	if template == nil {
		return change
	}
	for name := range change.Images {
		if container := podstate.Container(&template.Spec, name); container != nil {
			change.Images[name] = container.Image
		}
	}
	return change
}

// step is the next write of an update.
type step int

const (
	stepNone step = iota
	stepDrain
	stepApply
	stepWatch
	stepOpenGate
)

type decision struct {
	Progress
	step  step
	watch map[string]string
}

func (p Policy) decide(pod *corev1.Pod, u update, now time.Time) decision {
	d := decision{Progress: Progress{Phase: u.phase}}
	switch u.phase {
	case PhaseIdle:
		if podstate.HasGate(pod, gate) && podstate.Condition(pod, gate) == nil {
			d.step = stepOpenGate
		}
	case PhaseDraining:
		d.step, d.NextAt = decideDraining(pod, u, now)
	case PhaseRestarting:
		c := checkCompletion(pod, &u.state, now)
		if p.Completed != nil {
			c.done = p.Completed(pod, c.done)
		}
		switch {
		case c.done:
			d.step = stepOpenGate
		case len(c.watch) > 0:
			d.step, d.watch = stepWatch, c.watch
		default:
			d.NextAt = c.recheckAt
		}
	}
	d.Due = d.step != stepNone
	return d
}

func decideDraining(pod *corev1.Pod, u update, now time.Time) (step, time.Time) {
	if !u.pending.restartsIn(pod) {
		return stepApply, time.Time{}
	}
	if !drained(pod) {
		return stepDrain, time.Time{}
	}
	// A status write that the kubelet had in flight may have made the pod Ready once more.
	// That time is by the node's clock, so one in the future is ignored.
	since := u.drainedAt
	if ready := podstate.Condition(pod, corev1.PodReady); ready != nil && ready.LastTransitionTime.After(since) && !ready.LastTransitionTime.After(now) {
		since = ready.LastTransitionTime.Time
	}
	if applyAt := since.Add(u.gracePeriod); u.gracePeriod > 0 && now.Before(applyAt) && pod.Spec.NodeName != "" {
		return stepNone, applyAt
	}
	return stepApply, time.Time{}
}

func drained(pod *corev1.Pod) bool {
	return podstate.Is(pod, gate, corev1.ConditionFalse) && !podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
}
