package inplace

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// readUpdate returns the update under way, as the gate, the state record and the grace record tell it.
// Given a target without a revision, it accepts records of any.
func (p Policy) readUpdate(pod *corev1.Pod, target Target) update {
	target.Restart = nil // Start has put those on record, and they must not be asked for twice
	idle := update{
		target: target,
		phase:  PhaseIdle,
	}
	condition := podstate.Condition(pod, gate)
	gateIdle := condition != nil && !showsUpdate(condition)
	grace := readRecord[graceRecord](pod, graceKey)
	if gateIdle && grace == nil {
		// Most pods end here, with their state record never decoded.
		return idle
	}
	state := readRecord[stateRecord](pod, stateKey)

	u := update{
		target:         target,
		phase:          PhaseDraining,
		admittedImages: target.AdmittedImages,
		gracePeriod:    target.GracePeriod,
	}
	u.readGate(condition)
	if grace == nil && p.isOnlyAnnounced(pod, u, state) {
		u.onlyAnnounced = true
		return u
	}
	u.readState(state)
	if change, usable := u.parkedIn(grace); usable {
		u.readGrace(grace, change)
		return u
	}

	// No change is parked: it has been applied, or there never was one, or its record is lost.
	recorded := len(u.state.Baselines) > 0 || u.state.Parked
	if gateIdle || (condition == nil && !recorded) {
		return idle
	}
	if recorded && !u.state.Parked {
		u.phase = PhaseRestarting
		return u
	}
	u.rebuildFromTarget(pod)
	return u
}

// readGate takes in when the update began, and the revision that it announced. The condition may be nil.
func (u *update) readGate(condition *corev1.PodCondition) {
	if condition == nil {
		return
	}
	// The API server has rounded the time down, and the grace period must not come out short.
	u.drainedAt = condition.LastTransitionTime.Add(time.Second)
	if revision, found := strings.CutPrefix(condition.Message, announcement); found && showsUpdate(condition) {
		u.announced = revision
	}
}

// isOnlyAnnounced reports whether a Start toward another revision got no further than closing the gate.
// The state record may be nil.
func (p Policy) isOnlyAnnounced(pod *corev1.Pod, u update, state *stateRecord) bool {
	if u.announced == "" || u.announced == u.target.Revision {
		return false
	}
	recorded := state != nil && state.Revision == u.announced
	return !recorded && !p.isOn(pod, u.announced)
}

// readState takes in the state record, unless it is nil or of another revision.
func (u *update) readState(state *stateRecord) {
	if state == nil || !u.target.accepts(state.Revision) {
		return
	}
	if state.Revision == u.target.Revision {
		u.admittedImages = state.AdmittedImages
	}
	u.state = *state
	u.owedStops = state.NextStops
	u.pending = state.laterBatches()
	u.correctImages(u.pending.Images)
}

// parkedIn returns the change in the grace record, unless that is nil, of another revision or damaged.
func (u update) parkedIn(grace *graceRecord) (change Change, usable bool) {
	if grace == nil || !u.target.accepts(grace.Revision) {
		return Change{}, false
	}
	change, intact := grace.parked()
	imagesMissing := u.state.UpdateImages && len(change.Images) == 0
	return change, intact && !imagesMissing
}

// readGrace takes in the grace record and the change that it parks.
func (u *update) readGrace(grace *graceRecord, parked Change) {
	u.correctImages(parked.Images)
	u.pending = u.pending.then(parked)
	u.target.RestartOn = slices.Concat(u.target.RestartOn, grace.RestartOn)
	u.gracePeriod = time.Duration(grace.GraceSeconds) * time.Second
	if !grace.DrainTimestamp.IsZero() {
		u.drainedAt = grace.DrainTimestamp.Time
	}
}

// rebuildFromTarget makes up for lost records. Nothing says how far the update had come, so all of it is pending.
func (u *update) rebuildFromTarget(pod *corev1.Pod) {
	u.lost = true
	u.pending = u.pending.then(u.target.Change)
	if u.target.Template != nil {
		u.pending = u.pending.then(wholeTemplate(u.target.Template))
		u.correctImages(u.pending.Images)
		u.state.AdmittedImages = u.admittedImages
	}
	u.owedStops = append(u.owedStops, u.stopsOfOlderInstances(pod)...)
}

// correctImages overwrites the images with the target's, since they come from an annotation that may be garbled.
func (u *update) correctImages(images map[string]string) {
	if u.target.Template == nil {
		return
	}
	for name := range images {
		if container := podstate.Container(&u.target.Template.Spec, name); container != nil {
			images[name] = cmp.Or(u.admittedImages[name], container.Image)
		}
	}
}
