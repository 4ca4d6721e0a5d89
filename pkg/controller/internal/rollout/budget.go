package rollout

import "github.com/berth-project/berth/pkg/apis/apps/v1alpha1"

// budget is what one plan may still take out of service.
//
// With replicas=5 and maxUnavailable=2, three pods must stay. If four are available, one is spare.
type budget struct {
	// spareAvailable and spareReady are the pods above replicas − maxUnavailable. Ready pods
	// serve too, so they are protected even while minReadySeconds keeps them unavailable.
	spareAvailable, spareReady int
	// readyInHooks are the ready pods that an earlier plan charged for, and so are not in spareReady.
	readyInHooks int
	// updates is how many more pods may be on the target revision and unavailable. It stops
	// a bad revision from spreading over pods that were unavailable anyway.
	updates int
}

func newBudget(goal *Goal, active Pods) budget {
	mustStay := goal.Limits.Replicas - goal.Limits.MaxUnavailable
	b := budget{spareAvailable: -mustStay, spareReady: -mustStay, updates: goal.Limits.Vacant - mustStay}
	for _, pod := range active {
		// A pod that this plan takes back from its preDelete hook counts once that is stored.
		// That write may fail, or land after the one that spent its share.
		if pod.State == v1alpha1.LifecycleStatePreparingDelete {
			continue
		}
		if leavesRoomForUpdate(goal, pod) {
			b.updates++
		}
		if pod.Health == Available {
			b.spareAvailable++
		}
		if pod.IsReady() && pod.charged() {
			b.readyInHooks++
		}
		if pod.IsReady() && !pod.charged() {
			b.spareReady++
		}
	}
	return b
}

// leavesRoomForUpdate is false for an updated pod that has yet to prove itself.
func leavesRoomForUpdate(goal *Goal, pod *Pod) bool {
	return pod.Health == Available || goal.IsOld(pod) || pod.Owed != nil
}

// allows reports whether the pod may be taken out of service.
func (b *budget) allows(pod *Pod) bool {
	if pod.charged() {
		return b.stillAllows(pod)
	}
	switch pod.Health {
	case Available:
		return b.spareAvailable > 0 && b.spareReady > 0
	case Ready:
		return b.spareReady > 0
	default:
		return true
	}
}

// stillAllows checks again a pod that an earlier plan charged for, since it may still be serving.
//
// With replicas=4 and maxUnavailable=1: pod A waits in its hook, and pod B crashes.
// Draining A now would leave two pods in service, so A has to wait.
func (b *budget) stillAllows(pod *Pod) bool {
	spare := b.spareReady + b.readyInHooks
	switch pod.Health {
	case Down:
		return true
	case Serving: // in mid-update, so not counted in spare
		return spare >= 0
	default:
		return spare > 0
	}
}

// charge takes a pod that the budget allows out of service.
func (b *budget) charge(pod *Pod) {
	if !pod.IsReady() {
		return
	}
	if pod.charged() {
		b.readyInHooks--
		return
	}
	b.spareReady--
	if pod.Health == Available {
		b.spareAvailable--
	}
}
