package promise

import (
	"fmt"
	"maps"
	"slices"

	"github.com/distribution/reference"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func registryOf(image imageName) string {
	named, err := reference.ParseNormalizedNamed(image.name)
	if err != nil {
		return ""
	}
	return reference.Domain(named)
}

func (e entry) unfinished() bool {
	return e.phase != v1alpha1.ImagePhaseSucceeded && e.phase != v1alpha1.ImagePhaseFailed
}

// checkRegistryLimit judges a change of a NodeImage, if it starts a pull. The earlier entries are those before it.
func (c *Checker) checkRegistryLimit(change Change, node string, earlier []entry) error {
	if c.cluster.RegistryLimit == 0 {
		return nil
	}
	for _, e := range entriesOf(c.nodeImages[node]) {
		ranBefore := func(old entry) bool { return old.image == e.image && old.unfinished() }
		if !e.unfinished() || slices.ContainsFunc(earlier, ranBefore) {
			continue
		}
		if pulls := c.pullsFrom(registryOf(e.image), change); len(pulls) > c.cluster.RegistryLimit {
			return Broken(RegistryLimit, "the limit is %d, and the pulls are %v", c.cluster.RegistryLimit, pulls)
		}
	}
	return nil
}

// pullsFrom leaves out the nodes that a lagging cache may show as down, and the pulls that are about to be cancelled.
func (c *Checker) pullsFrom(registry string, change Change) (pulls []string) {
	for _, node := range slices.Sorted(maps.Keys(c.nodeImages)) {
		if c.puller(node).impairedWithin(longestLag, change.At) || c.silent(node, change.At) {
			continue
		}
		for _, e := range entriesOf(c.nodeImages[node]) {
			if e.unfinished() && registryOf(e.image) == registry && c.hasRunningJob(e) {
				pulls = append(pulls, fmt.Sprintf("%s:%s on %s", e.image.name, e.image.tag, node))
			}
		}
	}
	return pulls
}

func (c *Checker) hasRunningJob(e entry) bool {
	return slices.ContainsFunc(e.Claims, func(claim v1alpha1.PullClaim) bool { return c.jobs[claim.UID].running() })
}
