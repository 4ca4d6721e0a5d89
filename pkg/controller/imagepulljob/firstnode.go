package imagepulljob

import (
	"cmp"
	"time"

	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// firstNode is what the nodes of one platform have found out about the image.
type firstNode struct {
	// settled says that some node has pulled the image, or has failed in a way that says nothing about the others.
	settled bool
	// notFound cannot find the image, pulling is the asked node whose head start ends first, and candidate is the one
	// to ask. Each may be nil.
	notFound, pulling, candidate *nodeProgress
}

// letOneNodeGoFirst holds the other nodes back until one has the image or has had its head start. So a typo costs the
// registry one request, and a peer-to-peer mirror has a copy to hand on. It returns the nodes as they then stand.
func (p *planner) letOneNodeGoFirst(nodes []nodeProgress) []nodeProgress {
	if p.options.HeadStart == 0 {
		return nodes
	}
	firsts := map[platform]*firstNode{}
	for i := range nodes {
		platform := nodes[i].target.platform
		if firsts[platform] == nil {
			firsts[platform] = &firstNode{}
		}
		p.noteProgress(firsts[platform], &nodes[i])
	}

	next := make([]nodeProgress, len(nodes))
	for i := range nodes {
		next[i] = p.behind(firsts[nodes[i].target.platform], &nodes[i])
	}
	return next
}

func (p *planner) noteProgress(first *firstNode, node *nodeProgress) {
	// One that is down or silent could not find out that the image has since been pushed.
	canRetry := node.target.obstacle.Cause == "" && node.state != waiting
	switch {
	case node.finding == hasPulled, node.finding == otherFailure:
		first.settled = true
	case node.finding == cannotFind && canRetry:
		first.notFound = cmp.Or(first.notFound, node)
	case node.state == active:
		if first.pulling == nil || node.headStartEnds.Before(first.pulling.headStartEnds) {
			first.pulling = node
		}
	case node.wantsSlot && (first.candidate == nil || p.isBetterFirst(node.target, first.candidate.target)):
		first.candidate = node
	}
}

// isBetterFirst prefers a node with a daemon, and then one whose next write other jobs share.
func (p *planner) isBetterFirst(t, other *target) bool {
	if t.hasDaemon() != other.hasDaemon() {
		return t.hasDaemon()
	}
	return p.requestCounts[t.name] > p.requestCounts[other.name]
}

// behind returns a node as it stands beside the first of its platform.
func (p *planner) behind(first *firstNode, node *nodeProgress) nodeProgress {
	leader := cmp.Or(first.notFound, first.pulling, first.candidate)
	if first.settled || !node.wantsSlot || node == leader {
		return *node
	}
	if leader == first.pulling && !p.alarm.WaitUntil(leader.headStartEnds, p.now) {
		return *node
	}

	held := *node
	held.wantsSlot = false
	switch {
	case node.state == failed:
		// It keeps its own error.
	case leader == first.notFound:
		held.state = failed
		held.reason = v1alpha1.PullNotFound
		held.message = "not asked, since " + leader.target.name + " cannot find the image: " + leader.lastError
	default:
		held.obstacle = leader.target.name + " pulls first"
	}
	return held
}

// finding is what a node's pulls have shown.
type finding int

const (
	nothingYet finding = iota
	hasPulled
	cannotFind
	otherFailure
)

func findingOf(task pulltask.Task) (f finding, lastError string) {
	switch {
	case task.State == pulltask.Succeeded:
		return hasPulled, ""
	case task.NotFound():
		return cannotFind, task.Failure().Message
	case task.Failure() != nil:
		return otherFailure, task.Failure().Message
	default:
		return nothingYet, ""
	}
}

// headStartEnd is when a node that is asked stops holding the others back. A long head start is only for one that is
// known to pull.
func (p *planner) headStartEnd(task pulltask.Task) time.Time {
	switch {
	case task.State == pulltask.Running && task.Delay() == "":
		return task.Claim.Since.Add(p.options.HeadStart)
	case task.State == pulltask.Absent: // the request is on the board
		return p.now.Add(recheckEvery)
	default:
		return task.Claim.Since.Add(min(p.options.HeadStart, pulljob.DefaultHeadStart))
	}
}
