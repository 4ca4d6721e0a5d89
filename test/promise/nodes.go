package promise

import (
	"slices"
	"time"

	"github.com/distribution/reference"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// imageName is an image as a NodeImage names it. The tag may be a digest.
type imageName struct{ name, tag string }

func nameOf(image string) imageName {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return imageName{name: image}
	}
	result := imageName{reference.FamiliarName(named), "latest"}
	if digested, is := named.(reference.Digested); is {
		result.tag = digested.Digest().String()
	} else if tagged, is := named.(reference.Tagged); is {
		result.tag = tagged.Tag()
	}
	return result
}

// puller is what a node and its daemon have done about images.
type puller struct {
	// impaired says that the node cannot be relied on to pull now. impairedAt and impairedVersion are when it last was.
	impaired        bool
	impairedAt      time.Time
	impairedVersion int64
	// changedAt is the version of the node's last change.
	changedAt int64
	// daemonVersion is the version at which its NodeImage first showed a daemon; 0 while it shows none.
	daemonVersion int64
	// acknowledged is when the daemon took up the pulls that it is busy with.
	acknowledged map[imageName]int64
	// pulled, missing and failed hold the version of the first such answer. failed leaves out "not found".
	pulled, missing, failed map[imageName]int64
}

func (c *Checker) puller(node string) *puller {
	if c.pullers[node] == nil {
		c.pullers[node] = &puller{
			pulled:  map[imageName]int64{},
			missing: map[imageName]int64{},
			failed:  map[imageName]int64{},
		}
	}
	return c.pullers[node]
}

func (p *puller) impairedWithin(period time.Duration, now time.Time) bool {
	return p.impaired || (p.impairedVersion > 0 && now.Sub(p.impairedAt) < period)
}

// reviewNode notes whether a node can pull. The pulls that it has while it cannot give up their parallelism slots.
func (c *Checker) reviewNode(name string, now time.Time) {
	p, node := c.puller(name), c.nodes[name]
	var daemon *v1alpha1.DaemonStatus
	if nodeImage := c.nodeImages[name]; nodeImage != nil {
		daemon = nodeImage.Status.Daemon
	}
	if daemon == nil {
		p.daemonVersion = 0
	} else if p.daemonVersion == 0 {
		p.daemonVersion = c.version
	}

	wasImpaired := p.impaired
	daemonCannotPull := daemon != nil && !daemon.CanPull
	nodeCannotPull := node == nil || !canPull(node)
	p.impaired = nodeCannotPull || daemonCannotPull || c.silent(name, now)
	if wasImpaired || p.impaired {
		c.Impaired(name, now)
	}
}

// Impaired says that a node's daemon is down, or has been until now.
func (c *Checker) Impaired(node string, now time.Time) {
	p := c.puller(node)
	p.impairedAt = now
	p.impairedVersion = c.version
	for _, j := range c.jobs {
		if j.pulling[node] {
			j.excused[node] = true
		}
	}
}

func isWaiting(claim v1alpha1.PullClaim) bool { return claim.Waiting }

func (p *puller) noteAnswers(entries []entry, version int64) {
	noteFirst := func(versions map[imageName]int64, image imageName) {
		if versions[image] == 0 {
			versions[image] = version
		}
	}
	earlier := p.acknowledged
	p.acknowledged = map[imageName]int64{}
	for _, e := range entries {
		switch {
		case e.phase == "":
			// The daemon has not answered yet.
		case e.phase == v1alpha1.ImagePhaseSucceeded:
			noteFirst(p.pulled, e.image)
		case e.phase != v1alpha1.ImagePhaseFailed && slices.ContainsFunc(e.Claims, isWaiting):
			// The daemon is not busy with the pull of the job that waits.
		case e.phase != v1alpha1.ImagePhaseFailed:
			p.acknowledged[e.image] = earlier[e.image]
			noteFirst(p.acknowledged, e.image)
		case e.missing:
			noteFirst(p.missing, e.image)
		default:
			noteFirst(p.failed, e.image)
		}
	}
}
