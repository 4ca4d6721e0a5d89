package inplace

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const (
	gate = v1alpha1.InPlaceUpdateReady
	// inServiceReason, on a gate that stays True, marks an update that needs no drain.
	inServiceReason = "UpdatingInService"
	// announcement and a revision are the message of a gate that was closed before anything else was written.
	announcement = "updating to revision "
)

// update is what a pod's annotations and gate say.
type update struct {
	target Target
	phase  Phase
	// state has baselines only while an applied change has yet to take effect.
	state stateRecord
	// pending is what has yet to be applied, and owedStops the restarts that metadata already applied calls for.
	pending     Change
	owedStops   []string
	drainedAt   time.Time
	gracePeriod time.Duration
	// lost says that the records are gone or damaged, so part of pending may be applied already.
	lost bool
	// announced is the revision that the gate names, and untouched says that nothing of it has been written.
	announced string
	untouched bool
}

func (u update) effect(pod *corev1.Pod) Effect {
	stops := stopList{owed: u.owedStops}
	if u.state.Abandoned {
		stops.spared = u.runningSinceBefore(pod)
	}
	return u.target.effectOf(u.pending.withoutMetadataOf(pod), pod, stops)
}

// hiddenStops names the containers that must restart for a value which someone has put on the pod by hand.
func (u update) hiddenStops(pod *corev1.Pod) []string {
	visible := u.effect(pod).stops
	all := u.target.effectOf(u.pending, pod, stopList{}).stops
	return slices.DeleteFunc(all, func(name string) bool { return slices.Contains(visible, name) })
}

// abandon takes back what the daemon has been asked to do, or would be. With no template to go back to,
// it also drops what is pending and stops waiting for a resize.
func (u *update) abandon() {
	endsAsItIs := u.target.Template == nil
	if endsAsItIs {
		u.pending = Change{}
	}
	u.owedStops = nil
	for name, b := range u.state.Baselines {
		b.Stop, b.Resize = false, b.Resize && !endsAsItIs
		u.state.Baselines[name] = b
	}
}

// runningSinceBefore names the containers whose instances are older than the update.
func (u update) runningSinceBefore(pod *corev1.Pod) (names []string) {
	for _, container := range podstate.LongRunning(&pod.Spec) {
		running := podstate.ContainerStatus(pod, container.Name).State.Running
		if running != nil && running.StartedAt.Time.Before(u.drainedAt) {
			names = append(names, container.Name)
		}
	}
	return names
}

// underWay reports whether the gate shows an update. Unlike an annotation, it is hard to wipe.
func underWay(pod *corev1.Pod) bool {
	condition := podstate.Condition(pod, gate)
	return condition != nil && (condition.Status != corev1.ConditionTrue || condition.Reason == inServiceReason)
}

func drained(pod *corev1.Pod) bool {
	return podstate.Is(pod, gate, corev1.ConditionFalse) && !podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
}

// readUpdate returns the update under way. Given a target without a revision, it accepts records of any.
func (p Policy) readUpdate(pod *corev1.Pod, target Target) update {
	describesPod := func(revision string) bool {
		return revision != "" && (target.Revision == "" || revision == target.Revision)
	}
	idle := update{target: target, phase: PhaseIdle}
	condition, grace := podstate.Condition(pod, gate), readRecord[graceRecord](pod, graceKey)
	open := condition != nil && !underWay(pod)
	if grace == nil && open {
		return idle
	}

	u := update{target: target, phase: PhaseDraining, gracePeriod: target.GracePeriod}
	if condition != nil {
		u.drainedAt = condition.LastTransitionTime.Add(time.Second) // it was rounded down
		if revision, found := strings.CutPrefix(condition.Message, announcement); found && !open {
			u.announced = revision
		}
	}
	state := readRecord[stateRecord](pod, stateKey)
	recorded := grace != nil || (state != nil && state.Revision == u.announced)
	if u.untouched = u.announced != "" && u.announced != target.Revision && !recorded && !p.isOn(pod, u.announced); u.untouched {
		return u
	}
	if state != nil && describesPod(state.Revision) {
		if state.Revision == target.Revision {
			u.target.AdmittedImages = state.AdmittedImages
		}
		u.state, u.pending, u.owedStops = *state, u.target.withOwnImages(state.next()), state.NextStops
	}
	if grace != nil && describesPod(grace.Revision) {
		if change, intact := grace.parked(); intact && (len(change.Images) > 0 || !u.state.UpdateImages) {
			u.pending, u.gracePeriod = u.pending.then(u.target.withOwnImages(change)), time.Duration(grace.GraceSeconds)*time.Second
			if !grace.DrainTimestamp.IsZero() {
				u.drainedAt = grace.DrainTimestamp.Time
			}
			return u
		}
	}
	switch {
	case open, condition == nil && len(u.state.Baselines) == 0 && !u.state.Parked:
		return idle
	case len(u.state.Baselines) > 0 && !u.state.Parked:
		u.phase = PhaseRestarting
	default:
		u.recover(pod)
	}
	return u
}

// recover rebuilds a lost update from the target.
func (u *update) recover(pod *corev1.Pod) {
	u.lost, u.pending = true, u.pending.then(u.target.Change)
	if u.target.Template != nil {
		u.pending = u.target.withOwnImages(u.pending.then(wholeTemplate(u.target.Template)))
		u.state.AdmittedImages = u.target.AdmittedImages
	}
	// The metadata may be in place already, while an instance from before it still runs.
	stops := u.target.effectOf(u.target.Change, pod, stopList{}).stops
	for _, name := range u.runningSinceBefore(pod) {
		if slices.Contains(stops, name) {
			u.owedStops = append(u.owedStops, name)
		}
	}
}

// withOwnImages takes the change's images from the target, since an annotation may be garbled.
func (t Target) withOwnImages(change Change) Change {
	if t.Template == nil {
		return change
	}
	for name := range change.Images {
		if container := podstate.Container(&t.Template.Spec, name); container != nil {
			change.Images[name] = cmp.Or(t.AdmittedImages[name], container.Image)
		}
	}
	return change
}
