package inplace

import (
	"time"

	corev1 "k8s.io/api/core/v1"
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
	// RestartOnly says that the update was started toward the revision that the pod had, for Target.Restart.
	RestartOnly bool
	// Abandoned says that the update under way was started with Target.Abandon.
	Abandoned bool
}

// Inspect returns the pod's progress toward the revision that its labels name.
func (p Policy) Inspect(pod *corev1.Pod, target Target, now time.Time) Progress {
	return p.decide(pod, p.readUpdate(pod, target), now).Progress
}
