package rollout

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/pkg/inplace"
)

// Action is one thing to do to an existing pod. It is plain data. A kind may add actions of its own.
type Action interface {
	// Subject is the pod, as it was read.
	Subject() *corev1.Pod
}

// StartUpdate starts or redirects an in-place update.
type StartUpdate struct {
	Pod    *corev1.Pod
	Target inplace.Target
	// Track, if set, is what the pod's TrackLabel becomes once it is drained.
	Track string
}

// AdvanceUpdate moves on an in-place update.
type AdvanceUpdate struct {
	Pod    *corev1.Pod
	Target inplace.Target
	Track  string
}

// AbandonUpdate takes a pod back from an in-place update that cannot complete.
type AbandonUpdate struct {
	Pod    *corev1.Pod
	Target inplace.Target
	Cause  string
	// KeepsRevision says that the pod cannot go back, and so serves with a part of its update.
	KeepsRevision bool
	// Note, if set, is stored in v1alpha1.AbandonedUpdateAnnotation.
	Note string
}

// Launch lets the next containers start.
type Launch struct {
	Pod  *corev1.Pod
	Step *launchorder.Step
}

// Delete deletes a pod.
type Delete struct {
	Pod   *corev1.Pod
	Cause string
	// OnlyIfUnchanged says that the deletion is within the budget only while the pod stays unavailable.
	OnlyIfUnchanged bool
}

// Recreate deletes a pod so that one of the target revision replaces it.
type Recreate Delete

// Subject implements Action.
func (a StartUpdate) Subject() *corev1.Pod { return a.Pod }

// Subject implements Action.
func (a AdvanceUpdate) Subject() *corev1.Pod { return a.Pod }

// Subject implements Action.
func (a AbandonUpdate) Subject() *corev1.Pod { return a.Pod }

// Subject implements Action.
func (a Launch) Subject() *corev1.Pod { return a.Pod }

// Subject implements Action.
func (a Delete) Subject() *corev1.Pod { return a.Pod }

// Subject implements Action.
func (a Recreate) Subject() *corev1.Pod { return a.Pod }

// ChangesRevision reports whether the action sends its pod to another revision, in place or not.
func ChangesRevision(action Action) bool {
	switch action.(type) {
	case StartUpdate, AbandonUpdate, Recreate:
		return true
	default:
		return false
	}
}
