package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
)

// ImageHold extends what some nodes have found out about the new images to the pods that have
// no such node: those yet to be created or scheduled, and those whose replacements could land on any.
type ImageHold struct {
	images *Images
	// witness is an old pod whose node cannot find an image, or is still pulling one; nil if there is no hold.
	witness *Pod
}

// findHold holds if any node cannot find an image, or if no node has answered yet.
func (i *Images) findHold(pods Pods) ImageHold {
	if i.workload.Pulls == nil || !i.goal.CanUpdate() || i.goal.IsRollback() {
		return ImageHold{}
	}
	var pulling *Pod
	answered := false
	for _, pod := range pods {
		if i.goal.IsUpdated(pod) || pod.Updating() || !i.pullsFirst(pod) {
			continue
		}
		switch i.StateOf(pod) {
		case ImageMissing:
			return ImageHold{images: i, witness: pod}
		case ImagePending:
			pulling = pod
		default:
			answered = true
		}
	}
	proven := i.goal.Reason == StableTemplate || pods.Any(i.goal.IsUpdatedAndReady)
	// If only the next wave's nodes pull, holding back that wave would leave nobody to answer.
	if pulling == nil || answered || proven || i.workload.Options.PullAheadAfter > 0 {
		return ImageHold{}
	}
	// The pod whose node answered first may be gone by now, and its replacement must get the target.
	if !slices.ContainsFunc(i.needOf(pulling).containers, i.noNodeHasAnswered) {
		return ImageHold{}
	}
	return ImageHold{images: i, witness: pulling}
}

func (i *Images) noNodeHasAnswered(container *corev1.Container) bool {
	job := i.jobFor(container)
	key, _ := i.keyOf(container) // no entry has the key of a malformed name
	return !slices.ContainsFunc(i.workload.Pulls.nodeNames(), func(node string) bool {
		if i.nodeHas(node, container) {
			return true
		}
		if job == nil {
			return false
		}
		_, nodeImage := i.workload.Pulls.Node(node)
		task := pulltask.Find(nodeImage, key, job.UID)
		if failure := task.Failure(); failure != nil {
			return statusAfterFailure(failure, job.Spec.Image).state != ImageMissing
		}
		return task.State == pulltask.Succeeded
	})
}

// InForce reports whether new pods should not be made from the target yet.
func (h ImageHold) InForce() bool { return h.witness != nil }

// ForMissingImage reports whether a hold that is in force rests on an answer, and not on the lack of one.
func (h ImageHold) ForMissingImage() bool { return h.images.StateOf(h.witness) == ImageMissing }

// Holds reports whether an old pod that is due must wait with the witness.
func (h ImageHold) Holds(pod *Pod) bool {
	if !h.InForce() || pod.Updating() {
		return false
	}
	hasOwnAnswer := h.images.pullsFirst(pod)
	switch h.images.routes.Of(pod).Method {
	case Replace:
		return !hasOwnAnswer || !h.images.workload.KeepsNodes
	case Restart:
		// A node with no daemon does not wait for the others' pulls, but it does believe their "not found".
		return !hasOwnAnswer && (pod.Spec.NodeName == "" || h.ForMissingImage())
	default:
		return false
	}
}
