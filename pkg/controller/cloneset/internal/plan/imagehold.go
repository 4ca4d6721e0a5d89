package plan

import "slices"

// imageHold extends what some nodes have found out about the new images to the pods that have
// no such node: those yet to be created or scheduled, and those that would be replaced.
type imageHold struct {
	// witness is an old pod whose node cannot find an image, or is still pulling one; nil if there is no hold.
	witness *member
}

// findImageHold holds if any node cannot find an image, or if no node has answered yet.
func (p *planner) findImageHold(core []*member) imageHold {
	if p.Pulls == nil || !p.canUpdate() || p.direction != forward {
		return imageHold{}
	}
	var pulling *member
	answered := false
	for _, m := range core {
		if m.updated || m.updating() || !p.pullsFirst(m) {
			continue
		}
		switch p.clearanceOf(m).state {
		case imageMissing:
			return imageHold{witness: m}
		case imagePending:
			pulling = m
		default:
			answered = true
		}
	}
	proven := p.current == p.Update || slices.ContainsFunc(core, func(m *member) bool { return m.updated && m.ready })
	// If only the next wave's nodes pull, holding back that wave would leave nobody to answer.
	if answered || proven || p.options.pullAheadAfter > 0 {
		return imageHold{}
	}
	return imageHold{witness: pulling}
}

// pullsFirst reports whether a daemon fetches any image for this old pod.
func (p *planner) pullsFirst(m *member) bool {
	for range p.imagesToPull(m) {
		return true
	}
	return false
}

// heldBy reports whether an old pod that is due must wait with the hold's witness.
func (p *planner) heldBy(hold imageHold, m *member) bool {
	if hold.witness == nil || m.updating() || p.pullsFirst(m) {
		return false
	}
	switch p.routeOf(m).method {
	case replace:
		return true
	case restart:
		// A node with no daemon does not wait for the others' pulls, but it does believe their "not found".
		return m.Spec.NodeName == "" || p.clearanceOf(hold.witness).state == imageMissing
	default:
		return false
	}
}

// reportHold puts the witness's wait in the status. The partition may keep that pod itself from being due.
func (p *planner) reportHold(hold imageHold) {
	p.mayRestart(hold.witness)
}
