package rollout

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/revision"
)

// Queue is the order in which some pods are updated.
type Queue struct {
	// All are the pods, old or not.
	All Pods
	// Due are the old ones beyond the partition, in update order. A pause leaves none.
	Due Pods
	// Restarts are the others that owe a restart, in order. They come after those.
	Restarts  Pods
	ImageHold ImageHold

	strict bool
}

// Queue puts pods in update order.
func (r *Rollout) Queue(pods Pods) Queue {
	queue := Queue{All: pods, ImageHold: r.Images.findHold(pods)}
	if !r.Goal.CanUpdate() || r.Goal.Paused {
		return queue
	}
	queue.Due, queue.strict = r.queueUpdates(pods)
	restarts, strict := r.queueRestarts(queue)
	queue.Restarts = restarts
	queue.strict = queue.strict || strict
	return queue
}

func (r *Rollout) queueUpdates(pods Pods) (due Pods, strict bool) {
	if pods.Count(r.Goal.IsOld) <= r.Goal.KeepOld {
		return nil, false
	}
	old := pods.Filter(r.Goal.IsOld)
	slices.SortFunc(old, r.cheapestToUpdateFirst)
	old, strict = r.kind.Reorder(old, pods)
	slices.SortStableFunc(old, r.mostUrgentFirst)
	return old[:len(old)-r.Goal.KeepOld], strict
}

// Each comparison below is negative if a goes before b.

// cheapestToUpdateFirst is the default order: the pods that do not serve, then the canaries
// of a superseded revision, then those whose nodes have the new images.
func (r *Rollout) cheapestToUpdateFirst(a, b *Pod) int {
	stable := cmp.Or(r.Goal.Stable, r.workload.Revisions.Stable)
	order := cmp.Or(
		LeastStartedFirst(a, b),
		TrueFirst(!a.IsReady(), !b.IsReady()),
		TrueFirst(a.Revision != stable, b.Revision != stable),
		cmp.Compare(r.Images.StateOf(a), r.Images.StateOf(b)),
	)
	if order != 0 {
		return order
	}
	return LeastEstablishedFirst(a, b)
}

// mostUrgentFirst overrules any other order: the pods that a rollback is for, then those
// that can be updated at all, then those that an update has begun on.
func (r *Rollout) mostUrgentFirst(a, b *Pod) int {
	return cmp.Or(
		r.Goal.ReturningFirst(r.workload.Revisions.Template)(a, b),
		TrueFirst(r.Routes.Of(a).Method != Blocked, r.Routes.Of(b).Method != Blocked),
		TrueFirst(a.charged(), b.charged()),
	)
}

// ReturningFirst returns a comparison that puts first the old pods that a partial rollback is for.
func (g *Goal) ReturningFirst(template *revision.Revision) func(a, b *Pod) int {
	isToReturn := func(pod *Pod) bool {
		hasTemplate := pod.Revision == template
		// A step keeps pods of the template, and none of a revision that it has superseded.
		return (g.Reason == PartitionRollback && hasTemplate) || (g.Reason == BeyondStep && !hasTemplate)
	}
	return func(a, b *Pod) int { return TrueFirst(isToReturn(a), isToReturn(b)) }
}

// LeastEstablishedFirst puts first the pods that have served least, as a ReplicaSet does. No two pods tie.
func LeastEstablishedFirst(a, b *Pod) int {
	order := cmp.Or(
		LeastStartedFirst(a, b),
		TrueFirst(!a.IsReady(), !b.IsReady()),
		b.readySince.Compare(a.readySince),
	)
	if order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(mostRestarts(b.Pod), mostRestarts(a.Pod)), YoungerFirst(a.Pod, b.Pod))
}

// LeastStartedFirst puts unscheduled pods first, and then goes by phase: Pending, Unknown, Running.
func LeastStartedFirst(a, b *Pod) int { return cmp.Compare(a.startRank, b.startRank) }

// YoungerFirst goes by name among pods of one age.
func YoungerFirst(a, b *corev1.Pod) int {
	return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// TrueFirst compares by one fact of each side.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func startRank(pod *corev1.Pod) int {
	laterPhases := []corev1.PodPhase{corev1.PodUnknown, corev1.PodRunning}
	rank := 1 + slices.Index(laterPhases, pod.Status.Phase)
	if pod.Spec.NodeName != "" {
		rank += 1 + len(laterPhases)
	}
	return rank
}

func mostRestarts(pod *corev1.Pod) (most int32) {
	for i := range pod.Status.ContainerStatuses {
		most = max(most, pod.Status.ContainerStatuses[i].RestartCount)
	}
	return most
}
