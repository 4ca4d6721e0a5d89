package inplace

import (
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podedit"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// drainLatency is how long the write that drains a pod is assumed to take. The grace period starts after it.
const drainLatency = 250 * time.Millisecond

// prepare builds the write for a step that is due.
func (p Policy) prepare(pod *corev1.Pod, u update, next decision, now time.Time) (write, error) {
	w := write{
		Edit:  podedit.New(pod),
		to:    statusSubresource,
		phase: u.phase,
	}
	w.requireGrounds(u, next.step)
	if next.batchDone {
		u.state.Baselines = nil
		u.state.PreCheck = preCheck{}
	}

	var err error
	switch next.step {
	case stepCloseGate:
		prepareCloseGate(&w, u, now)
	case stepDrain:
		err = p.prepareDrain(&w, u, now)
	case stepResize:
		prepareResize(&w, u)
	case stepApply:
		err = p.prepareApply(&w, u, now)
	case stepRecord:
		err = p.prepareRecord(&w, u, next.watch, now)
	case stepServe:
		markInService(w.Pod, podstate.Condition(pod, gate).LastTransitionTime.Time)
	case stepOpenGate:
		prepareOpenGate(&w, now)
	}

	// The resize subresource takes nothing but resources.
	if u.target.Decorate != nil && w.to != resizeSubresource {
		u.target.Decorate(w.Pod, w.phase)
	}
	return w, err
}

// requireGrounds makes a write that has no edits yet depend on what its step was decided from:
// the records, the gate and, if the step disturbs the pod, its readiness.
func (w *write) requireGrounds(u update, next step) {
	w.RequireAnnotation(stateKey)
	w.RequireAnnotation(graceKey)
	w.RequireCondition(gate)
	if next == stepRecord || next == stepOpenGate || !u.dependsOnReadiness(w.Pod) {
		return
	}
	w.RequireCondition(corev1.PodReady)
	if podstate.Condition(w.Pod, corev1.PodReady) == nil {
		// A patch cannot test that a condition is still absent.
		w.RequireVersion()
	}
}

func (u update) dependsOnReadiness(pod *corev1.Pod) bool {
	effect := u.effect(pod)
	// The start of an update with no drain depends on readiness too: it costs no budget only while the pod is down.
	startsInService := effect.Disturbs() && !underWay(pod)
	return u.target.drains(effect) || startsInService
}

// prepareCloseGate names the revision in the gate's message, so that a late stepApply for another one conflicts.
func prepareCloseGate(w *write, u update, now time.Time) {
	w.phase = PhaseDraining
	w.RequireLabels()
	closeGate(w.Pod, announcement+u.target.Revision, kubeletsReadyMessage, now)
}

// prepareDrain takes the pod out of service if it must, parks the change and puts the pod on the revision.
func (p Policy) prepareDrain(w *write, u update, now time.Time) error {
	w.phase = PhaseDraining
	pod := w.Pod
	if !drained(pod) {
		u.drainedAt = now.Add(drainLatency)
	} else if closed := podstate.Condition(pod, gate); u.drainedAt.Sub(closed.LastTransitionTime.Time) > time.Second {
		// The drain was slow to land. Should the records be lost, the grace period goes by the gate's time.
		closed.LastTransitionTime = metav1.NewTime(u.drainedAt)
	}
	switch {
	case u.target.drains(u.effect(pod)):
		closeGate(pod, "", ownReadyMessage, now)
	case u.announced != "":
		podstate.Condition(pod, gate).Message = ""
	case !underWay(pod):
		markInService(pod, now)
	}

	if err := u.parkPending(pod); err != nil {
		return err
	}
	u.state.Parked = true
	u.state.UpdateTimestamp = metav1.NewTime(now)
	u.state.UpdateImages = len(u.pending.Images) > 0
	u.state.UpdateResources = len(u.pending.Resources) > 0 || u.pending.HasPodResources()
	// The parked change includes the later batches, but has no place for their stops.
	u.state.clearLaterBatches()
	u.state.NextStops = u.owedStops
	if u.lost {
		u.state.Baselines = u.baselines(pod, nil)
	}
	return p.putOnRevision(pod, u.target.Revision, u.state)
}

// parkPending writes the pending change to the pod's grace record.
func (u update) parkPending(pod *corev1.Pod) error {
	grace := graceRecord{
		Revision:       u.target.Revision,
		GraceSeconds:   int32(min(math.Ceil(u.gracePeriod.Seconds()), math.MaxInt32)),
		DrainTimestamp: metav1.NewMicroTime(u.drainedAt),
	}
	for _, key := range slices.Sorted(maps.Keys(u.pending.Annotations)) {
		if slices.Contains(u.target.RestartOn, key) {
			grace.RestartOn = append(grace.RestartOn, key)
		}
	}
	if err := grace.park(u.pending); err != nil {
		return err
	}
	return writeRecord(pod, graceKey, &grace)
}

func prepareResize(w *write, u update) {
	w.to = resizeSubresource
	u.dueResize(w.Pod).Resize(w.Pod)
}

// prepareRecord stores the state record as the update has it, with the instances to watch from now on.
func (p Policy) prepareRecord(w *write, u update, watch map[string]string, now time.Time) error {
	for name, containerID := range watch {
		b := u.state.Baselines[name]
		b.Watched = containerID
		b.WatchedSince = metav1.NewTime(now)
		u.state.Baselines[name] = b
	}
	return p.putOnRevision(w.Pod, u.target.Revision, u.state)
}

func prepareOpenGate(w *write, now time.Time) {
	w.phase = PhaseIdle
	openGate(w.Pod, now)
	delete(w.Pod.Labels, v1alpha1.RestartingLabel)
}

// putOnRevision gives the pod the revision's labels, and the state record that goes with them.
func (p Policy) putOnRevision(pod *corev1.Pod, revision string, state stateRecord) error {
	pod.Labels = merged(pod.Labels, p.revisionLabels(revision))
	state.Revision = revision
	return writeRecord(pod, stateKey, &state)
}
