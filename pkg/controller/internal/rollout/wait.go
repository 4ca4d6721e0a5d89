package rollout

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Wait is why something is not done yet. A workload's conditions and its wake-up come from its waits.
type Wait struct {
	// Pod is nil for a pod that has yet to be created.
	Pod *corev1.Pod
	// Reason is a condition's reason if Failed is set, and else one of those below or of the kind's own.
	Reason string
	// Message is empty for a routine wait. Unless Failed is set, it completes "waiting for …".
	Message string
	// Failed says that the wait will not end by itself.
	Failed bool
	// Until is when to plan again even if nothing changes; zero for never.
	Until time.Time
	// KeepsHook says that the pod's restart comes next, so that a pod in its update hook should stay there.
	KeepsHook bool
}

// What a pod may wait for.
const (
	WaitForAdmission = "Admission"
	WaitForPartition = "Partition"
	WaitForTurn      = "Turn"
	WaitForImage     = "Image"
	WaitForTrialPod  = "TrialPod"
	WaitForBudget    = "Budget"
	WaitForHook      = "Hook"
	WaitForUpdate    = "Update"
	WaitForMinReady  = "MinReadySeconds"

	WaitForConfiguration = "Configuration"
	WaitForStep          = "Step"
)

func failure(reason, message string) *Wait {
	return &Wait{Reason: reason, Message: message, Failed: true}
}

// Gate is one check that a pod must pass to take its route. It changes nothing, and returns nil to let the pod pass.
type Gate func(pod *Pod, route *Route) *Wait

// Gates are checked in order.
type Gates []Gate

// FirstWait returns the wait of the first gate that does not let the pod pass, or nil.
func (gates Gates) FirstWait(pod *Pod, route *Route) *Wait {
	for _, gate := range gates {
		if wait := gate(pod, route); wait != nil {
			return wait
		}
	}
	return nil
}
