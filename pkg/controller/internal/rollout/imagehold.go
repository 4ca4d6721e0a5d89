package rollout

// ImageHold extends what some nodes have found out about the new images to the pods that have
// no such node: those yet to be created or scheduled, and those that would be replaced.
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
	if answered || proven || i.workload.Options.PullAheadAfter > 0 {
		return ImageHold{}
	}
	return ImageHold{images: i, witness: pulling}
}

// InForce reports whether new pods should not be made from the target yet.
func (h ImageHold) InForce() bool { return h.witness != nil }

// Holds reports whether an old pod that is due must wait with the witness.
func (h ImageHold) Holds(pod *Pod) bool {
	if !h.InForce() || pod.Updating() || h.images.pullsFirst(pod) {
		return false
	}
	switch h.images.routes.Of(pod).Method {
	case Replace:
		return true
	case Restart:
		// A node with no daemon does not wait for the others' pulls, but it does believe their "not found".
		return pod.Spec.NodeName == "" || h.images.StateOf(h.witness) == ImageMissing
	default:
		return false
	}
}
