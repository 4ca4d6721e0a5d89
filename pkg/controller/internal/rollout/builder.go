package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/reconcile/timing"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Builder collects one plan's actions and waits. It owns the budget, and refuses a second action on a pod.
type Builder struct {
	goal   *Goal
	now    time.Time
	budget budget

	actions []Action
	actedOn sets.Set[*corev1.Pod]
	removed sets.Set[*Pod]
	waits   []Wait
	inHook  sets.Set[*Pod]
	alarm   timing.Alarm
}

// NewBuilder starts a plan, with what the active pods leave of the budget.
func NewBuilder(goal *Goal, active Pods, now time.Time) *Builder {
	return &Builder{
		goal:    goal,
		now:     now,
		budget:  newBudget(goal, active),
		actedOn: sets.New[*corev1.Pod](),
		removed: sets.New[*Pod](),
		inHook:  sets.New[*Pod](),
	}
}

// Do adds an action, unless its pod has one already.
func (b *Builder) Do(action Action) {
	if b.actedOn.Has(action.Subject()) {
		return
	}
	b.actedOn.Insert(action.Subject())
	b.actions = append(b.actions, action)
}

// Undecided returns those of the pods that have no action yet.
func (b *Builder) Undecided(pods Pods) Pods {
	return pods.Filter(func(pod *Pod) bool { return !b.actedOn.Has(pod.Pod) })
}

// MayTake reports whether the pod has no action yet, and the budget allows taking it out of service.
func (b *Builder) MayTake(pod *Pod) bool {
	return !b.actedOn.Has(pod.Pod) && b.budget.allows(pod)
}

// Remove adds an action that takes a pod away for good, and charges for it. Ask MayTake first.
func (b *Builder) Remove(pod *Pod, action Action) {
	b.budget.charge(pod)
	b.removed.Insert(pod)
	if leavesRoomForUpdate(b.goal, pod) {
		b.budget.updates--
	}
	b.Do(action)
}

// Wait records why a pod waits.
func (b *Builder) Wait(pod *Pod, wait Wait) {
	if wait.KeepsHook && pod.State == v1alpha1.LifecycleStatePreparingUpdate {
		b.inHook.Insert(pod)
	}
	wait.Pod = pod.Pod
	b.Record(wait)
}

// waitFirst records a wait ahead of the others, so that the status names it.
func (b *Builder) waitFirst(pod *Pod, wait Wait) {
	wait.Pod = pod.Pod
	b.waits = slices.Insert(b.waits, 0, wait)
}

// Record adds a wait that is not an active pod's.
func (b *Builder) Record(wait Wait) {
	b.alarm.WaitUntil(wait.Until, b.now)
	b.waits = append(b.waits, wait)
}

// StaysInHook reports whether the pod is in its update hook, and its update is still to come.
func (b *Builder) StaysInHook(pod *Pod) bool { return b.inHook.Has(pod) }

// Actions returns the actions, in the order of their planning.
func (b *Builder) Actions() []Action { return b.actions }

// Waits returns the waits, the most telling first.
func (b *Builder) Waits() []Wait { return b.waits }

// WakeAt is when the first wait ends by itself; zero for never.
func (b *Builder) WakeAt() time.Time { return b.alarm.Earliest() }
