package inplace

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// prepareApply makes the next batch of the pending change, and records what its containers were before it.
func (p Policy) prepareApply(w *write, u update, now time.Time) error {
	pod := w.Pod
	w.to = p.applySubresource(pod, u)
	w.freeForm = p.ApplyChange != nil

	effect := u.effect(pod)
	batch, later := u.splitByPriority(pod)
	u.holdBack(later, effect.stops)
	u.state.PreCheck = u.state.PreCheck.after(batch, later)
	stops := slices.DeleteFunc(effect.stops, func(name string) bool { return slices.Contains(later, name) })

	for _, name := range batch {
		// A container that only its resize restarts is left out. The resize came first, so the kubelet
		// may be restarting that container at this moment.
		if !slices.Contains(effect.Restarts, name) {
			continue
		}
		w.requireInstance(name, slices.Contains(stops, name))
		if u.addsRestart(pod, name) {
			u.state.PlannedRestarts++
		}
	}
	// A change that is applied to an idle pod disturbs no container, so there is nothing to wait for.
	if u.phase != PhaseIdle {
		w.phase = PhaseRestarting
		u.state.Baselines = u.baselines(pod, stops)
	}
	u.recordApplied(batch, stops, now)

	if err := p.applyChange(pod, u.pending); err != nil {
		return err
	}
	u.showToDaemon(pod, stops)
	removeRecord(pod, graceKey)
	return p.putOnRevision(pod, u.target.Revision, u.state)
}

// showToDaemon labels a pod in which the node's daemon has containers to stop, or exits to report.
func (u update) showToDaemon(pod *corev1.Pod, stops []string) {
	switch {
	case len(stops) > 0, podstate.HasDaemonStops(pod):
		metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.RestartingLabel, podstate.StoppedByDaemon)
	case u.target.OpenEarly && drained(pod):
		metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.RestartingLabel, podstate.StoppedByKubelet)
	}
}

// applySubresource is the pod itself, unless an abandoned update only takes back what its drain wrote.
// That goes through the status, since a policy that refused the update may refuse any write to the pod itself.
func (p Policy) applySubresource(pod *corev1.Pod, u update) subresource {
	if u.state.Abandoned && p.ApplyChange == nil && !u.pending.alters(pod) {
		return statusSubresource
	}
	return podItself
}

// requireInstance makes the write depend on the instance of a container that it is to restart.
func (w *write) requireInstance(name string, stopped bool) {
	w.RequireContainer(name)
	// A first instance that was reported meanwhile has the old metadata, and would pass for the restart.
	if stopped && podstate.ContainerStatus(w.Pod, name).ContainerID == "" {
		w.RequireVersion()
	}
}

// addsRestart reports whether a restart of this container is one more for PlannedRestarts.
func (u update) addsRestart(pod *corev1.Pod, name string) bool {
	status := podstate.ContainerStatus(pod, name)
	if status.ContainerID == "" {
		return false
	}
	// An instance that an earlier change is about to restart is counted already.
	earlier, found := u.state.Baselines[name]
	counted := found && !earlier.restarted(status) && !u.lost
	return !counted
}

// recordApplied says in the state record that the pending change is applied, to this batch of containers.
func (u *update) recordApplied(batch, stops []string, now time.Time) {
	state := &u.state
	state.Parked = false
	state.UpdateImages = state.UpdateImages || len(u.pending.Images) > 0
	state.UpdateEnv = state.UpdateEnv || len(stops) > 0
	if state.UpdateTimestamp.IsZero() {
		state.UpdateTimestamp = metav1.NewTime(now)
	}
	if len(batch) > 0 {
		state.addBatch(batch, now)
	}
}

func (p Policy) applyChange(pod *corev1.Pod, change Change) error {
	if p.ApplyChange != nil {
		return p.ApplyChange(pod, change)
	}
	change.ApplyTo(pod)
	return nil
}
