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
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// drainLatency is how long the write that drains a pod is assumed to take. The grace period starts after it.
const drainLatency = 250 * time.Millisecond

// write is one patch of an update.
type write struct {
	*podedit.Edit
	subresources []string
	// freeForm says that a caller's function may have changed any field.
	freeForm bool
}

// prepare builds the write for a step. Every one depends on the records, the gate and
// the readiness that the decision was made on.
func (p Policy) prepare(pod *corev1.Pod, target Target, u update, d decision, now time.Time) (write, error) {
	w := write{Edit: podedit.New(pod), subresources: []string{"status"}}
	w.RequireAnnotation(stateKey)
	w.RequireAnnotation(graceKey)
	w.RequireCondition(gate)
	u.target = target
	// An update with no drain depends on readiness too: it costs no budget only while the pod is down.
	effect := u.effect(pod)
	takesPod := target.drains(effect) || (effect.Disturbs() && !underWay(pod))
	if d.step != stepNote && d.step != stepOpenGate && takesPod {
		if w.RequireCondition(corev1.PodReady); podstate.Condition(pod, corev1.PodReady) == nil {
			w.RequireVersion()
		}
	}
	if d.batchDone {
		u.state.Baselines, u.state.PreCheck = nil, preCheck{}
	}

	var err error
	after := u.phase
	switch d.step {
	case stepNone:
	case stepLeave:
		w.RequireLabels()
		after = PhaseDraining
		closeGate(w.Pod, announcement+target.Revision, closedGateMessage, now)
	case stepDrain:
		after, err = PhaseDraining, p.drain(w.Pod, u, now)
	case stepResize:
		w.subresources = []string{"resize"}
		u.dueResize(pod).Resize(w.Pod)
		return w, nil
	case stepApply:
		if w.subresources, w.freeForm = nil, p.ApplyChange != nil; u.phase != PhaseIdle {
			after = PhaseRestarting
		}
		// Only what the drain wrote is taken back, and a policy that refused the update may refuse any write to the pod itself.
		if u.state.Abandoned && !w.freeForm && !u.pending.alters(pod) {
			w.subresources = []string{"status"}
		}
		err = p.apply(w, u, now)
	case stepNote:
		for name, id := range d.watch {
			b := u.state.Baselines[name]
			b.Watched, b.WatchedSince = id, metav1.NewTime(now)
			u.state.Baselines[name] = b
		}
		err = p.putOnRevision(w.Pod, u)
	case stepServe:
		inService := corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue, Reason: inServiceReason}
		podstate.ReplaceCondition(w.Pod, inService, now)
	case stepOpenGate:
		after = PhaseIdle
		podstate.ReplaceCondition(w.Pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue}, now)
		delete(w.Pod.Labels, v1alpha1.RestartingLabel)
	}
	if target.Decorate != nil {
		target.Decorate(w.Pod, after)
	}
	return w, err
}

// closedGateMessage is how the kubelet explains that a pod is not Ready. Finding it there, the kubelet
// does not sync the pod, and so takes up the next write at once instead of after a relist of its containers.
const closedGateMessage = `the status of pod readiness gate "` + string(gate) + `" is not "True", but False`

func closeGate(pod *corev1.Pod, gateMessage, readyMessage string, now time.Time) {
	podstate.ReplaceCondition(pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionFalse, Reason: "StartInPlaceUpdate", Message: gateMessage}, now)
	podstate.SetCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: "ReadinessGatesNotReady", Message: readyMessage}, now)
}

// drain takes the pod out of service if it must, puts it on the revision and parks the change.
func (p Policy) drain(pod *corev1.Pod, u update, now time.Time) error {
	if !drained(pod) {
		u.drainedAt = now.Add(drainLatency)
	}
	switch {
	case u.target.drains(u.effect(pod)):
		// The message must differ from the kubelet's own. Otherwise the kubelet finds nothing to
		// recompute and later writes back the Ready that it remembers.
		closeGate(pod, "", "leaving service for an in-place update", now)
	case u.announced != "":
		podstate.Condition(pod, gate).Message = ""
	case !underWay(pod):
		podstate.ReplaceCondition(pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue, Reason: inServiceReason}, now)
		podstate.Condition(pod, gate).LastTransitionTime = metav1.NewTime(now)
	}

	grace := graceRecord{
		Revision:       u.target.Revision,
		GraceSeconds:   int32(min(math.Ceil(u.gracePeriod.Seconds()), math.MaxInt32)),
		DrainTimestamp: metav1.NewMicroTime(u.drainedAt),
	}
	if err := grace.park(u.pending); err != nil {
		return err
	}
	if err := writeRecord(pod, graceKey, &grace); err != nil {
		return err
	}
	s := &u.state
	s.UpdateTimestamp, s.Parked, s.UpdateImages, s.UpdateResources = metav1.NewTime(now), true, len(u.pending.Images) > 0, len(u.pending.Resources) > 0
	s.NextImages, s.NextStops, s.NextMetadata, s.NextResources = nil, u.owedStops, nil, nil
	if u.lost {
		s.Baselines = u.baselines(pod, nil)
	}
	return p.putOnRevision(pod, u)
}

// apply makes the next batch of the pending change, and notes what its containers were before it.
func (p Policy) apply(w write, u update, now time.Time) error {
	effect := u.effect(w.Pod)
	batch, later := u.split(w.Pod)
	s, earlier := &u.state, u.state.Baselines
	s.NextImages, s.NextStops, s.NextMetadata, s.NextResources = map[string]string{}, nil, nil, nil
	u.pending.Images, u.pending.Resources = maps.Clone(u.pending.Images), maps.Clone(u.pending.Resources)
	for _, name := range later {
		if image, named := u.pending.Images[name]; named {
			s.NextImages[name] = image
			delete(u.pending.Images, name)
		}
		if values, named := u.pending.Resources[name]; named {
			s.NextResources = merged(s.NextResources, map[string]corev1.ResourceRequirements{name: values})
			delete(u.pending.Resources, name)
		}
		if slices.Contains(effect.stops, name) {
			s.NextStops = append(s.NextStops, name)
		}
	}
	if len(later) == 0 {
		s.PreCheck = preCheck{}
	} else {
		s.PreCheck.Containers = slices.Compact(slices.Sorted(slices.Values(append(s.PreCheck.Containers, batch...))))
	}

	stops := slices.DeleteFunc(effect.stops, func(name string) bool { return slices.Contains(later, name) })
	if u.phase != PhaseIdle {
		s.Baselines = u.baselines(w.Pod, stops)
	}
	for _, name := range batch {
		// The resize came first, so the kubelet may be restarting that container at this moment.
		if !slices.Contains(effect.Restarts, name) {
			continue
		}
		w.RequireContainer(name)
		status := podstate.ContainerStatus(w.Pod, name)
		// A first instance that was reported meanwhile has the old metadata, and would pass for the restart.
		if status.ContainerID == "" && slices.Contains(stops, name) {
			w.RequireVersion()
		}
		// An instance that an earlier change is about to restart is counted already.
		if b, known := earlier[name]; status.ContainerID != "" && (!known || b.restarted(status) || u.lost) {
			s.PlannedRestarts++
		}
	}
	if s.UpdateTimestamp.IsZero() {
		s.UpdateTimestamp = metav1.NewTime(now)
	}
	if len(batch) > 0 {
		s.Batches = append(s.Batches[max(len(s.Batches)-9, 0):], batchRecord{metav1.NewTime(now), batch})
	}
	s.Parked, s.UpdateImages, s.UpdateEnv = false, s.UpdateImages || len(u.pending.Images) > 0, s.UpdateEnv || len(stops) > 0

	if p.ApplyChange == nil {
		u.pending.ApplyTo(w.Pod)
	} else if err := p.ApplyChange(w.Pod, u.pending); err != nil {
		return err
	}
	if len(stops) > 0 {
		metav1.SetMetaDataLabel(&w.Pod.ObjectMeta, v1alpha1.RestartingLabel, "true")
	}
	removeRecord(w.Pod, graceKey)
	return p.putOnRevision(w.Pod, u)
}

// baselines covers the containers of the pending change and of any change still under way.
func (u update) baselines(pod *corev1.Pod, stops []string) map[string]baseline {
	baselines := merged(u.state.Baselines, nil)
	for _, container := range podstate.LongRunning(&pod.Spec) {
		image, newImage := u.pending.Images[container.Name]
		_, resize := u.pending.Resources[container.Name]
		stop := slices.Contains(stops, container.Name)
		if !newImage && !resize && !stop {
			continue
		}
		var earlier *baseline
		if b, found := baselines[container.Name]; found {
			earlier = &b
		}
		// Someone has just edited the image, and this change sets it back. The kubelet may never see the edit.
		undoesUnseenEdit := newImage && !resize && podstate.KubeletLags(pod) &&
			reportsImage(podstate.ContainerStatus(pod, container.Name), image)
		b := takeBaseline(pod, container, earlier, u.lost || undoesUnseenEdit)
		// A resize may just have made the kubelet restart it with the old image.
		b.Stop, b.Resize, b.Conclusive = b.Stop || stop, b.Resize || resize, b.Conclusive && (!resize || !newImage)
		// A lost record may have been that of a resize which the kubelet has yet to make.
		b.Resize = b.Resize || u.lost
		b.ResizeRestarts = resize && slices.Contains(u.restarts(pod), container.Name)
		baselines[container.Name] = b
	}
	// A drained pod needs a baseline to be complete against, even if no container is named.
	if len(baselines) == 0 {
		for i := range pod.Spec.Containers {
			baselines[pod.Spec.Containers[i].Name] = takeBaseline(pod, &pod.Spec.Containers[i], nil, u.lost)
		}
	}
	return baselines
}

func (p Policy) putOnRevision(pod *corev1.Pod, u update) error {
	pod.Labels = merged(pod.Labels, p.revisionLabels(u.target.Revision))
	u.state.Revision = u.target.Revision
	return writeRecord(pod, stateKey, &u.state)
}
