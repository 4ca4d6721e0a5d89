package inplace

import (
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/podedit"
	"github.com/berth-project/berth/internal/podstate"
)

// write is one patch of an update.
type write struct {
	*podedit.Edit
	toStatus bool
	// freeForm says that a caller's function may have changed any field.
	freeForm bool
}

// prepare builds the write for a step. Every one depends on the records, the gate and
// the readiness that the decision was made on.
func (p Policy) prepare(pod *corev1.Pod, target Target, u update, d decision, now time.Time) (write, error) {
	w := write{Edit: podedit.New(pod), toStatus: d.step != stepApply}
	w.RequireAnnotation(stateKey)
	w.RequireAnnotation(graceKey)
	w.RequireCondition(gate)

	var err error
	after := PhaseRestarting
	switch d.step {
	case stepNone:
	case stepDrain:
		w.RequireCondition(corev1.PodReady)
		after, err = PhaseDraining, p.drain(w.Pod, target, u, now)
	case stepApply:
		w.freeForm = p.ApplyChange != nil
		if u.phase == PhaseIdle {
			after = PhaseIdle
		} else if u.pending.restartsIn(pod) {
			w.RequireCondition(corev1.PodReady)
		}
		err = p.apply(w, target, u, now)
	case stepWatch:
		for name, id := range d.watch {
			b := u.state.Baselines[name]
			b.Watched, b.WatchedSince = id, metav1.NewTime(now)
			u.state.Baselines[name] = b
		}
		err = writeRecord(w.Pod, stateKey, &u.state)
	case stepOpenGate:
		after = PhaseIdle
		podstate.SetCondition(w.Pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue}, now)
	}
	if target.Decorate != nil {
		target.Decorate(w.Pod, after)
	}
	return w, err
}

// drain takes the pod out of service, puts it on the revision and parks the change.
func (p Policy) drain(pod *corev1.Pod, target Target, u update, now time.Time) error {
	if !drained(pod) {
		u.drainedAt = now
	}
	podstate.SetCondition(pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionFalse, Reason: "StartInPlaceUpdate"}, now)
	// The message must differ from the kubelet's own. Otherwise the kubelet finds nothing to
	// recompute and later writes back the Ready that it remembers.
	podstate.SetCondition(pod, corev1.PodCondition{
		Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: "ReadinessGatesNotReady", Message: "leaving service for an in-place update",
	}, now)

	grace := graceRecord{
		Revision:       target.Revision,
		GraceSeconds:   int32(min(math.Ceil(u.gracePeriod.Seconds()), math.MaxInt32)),
		DrainTimestamp: metav1.NewMicroTime(u.drainedAt),
	}
	if err := grace.park(u.pending); err != nil {
		return err
	}
	if err := writeRecord(pod, graceKey, &grace); err != nil {
		return err
	}
	u.state.UpdateTimestamp, u.state.UpdateImages, u.state.Parked = metav1.NewTime(now), true, true
	if u.lost {
		u.state.Baselines = u.baselines(pod)
	}
	return p.putOnRevision(pod, target, &u.state)
}

// apply makes the pending change and notes what the containers were before it.
func (p Policy) apply(w write, target Target, u update, now time.Time) error {
	if u.phase != PhaseIdle {
		u.state.Baselines = u.baselines(w.Pod)
		for name := range u.pending.Images {
			w.RequireContainer(name)
		}
	}
	if u.state.UpdateTimestamp.IsZero() {
		u.state.UpdateTimestamp = metav1.NewTime(now)
	}
	if u.pending.restartsIn(w.Pod) {
		u.state.UpdateImages = true
		u.state.Batches = []batchRecord{{metav1.NewTime(now), slices.Sorted(maps.Keys(u.pending.Images))}}
	}

	if p.ApplyChange == nil {
		u.pending.ApplyTo(w.Pod)
	} else if err := p.ApplyChange(w.Pod, u.pending); err != nil {
		return err
	}
	removeRecord(w.Pod, graceKey)
	u.state.Parked = false
	return p.putOnRevision(w.Pod, target, &u.state)
}

// baselines covers the containers of the pending change and of any change still under way.
func (u update) baselines(pod *corev1.Pod) map[string]baseline {
	baselines := merged(u.state.Baselines, nil)
	for name := range u.pending.Images {
		if container := podstate.Container(&pod.Spec, name); container != nil {
			var earlier *baseline
			if b, found := baselines[name]; found {
				earlier = &b
			}
			baselines[name] = takeBaseline(pod, container, earlier, u.lost)
		}
	}
	// A drained pod needs a baseline to be complete against, even if no image is named.
	if len(baselines) == 0 {
		for i := range pod.Spec.Containers {
			baselines[pod.Spec.Containers[i].Name] = takeBaseline(pod, &pod.Spec.Containers[i], nil, u.lost)
		}
	}
	return baselines
}

func (p Policy) putOnRevision(pod *corev1.Pod, target Target, state *stateRecord) error {
	pod.Labels = merged(pod.Labels, p.revisionLabels(target.Revision))
	state.Revision = target.Revision
	return writeRecord(pod, stateKey, state)
}
