package imagepulljob

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const mostDigests = 10

func (n nodeProgress) hasKnownDigest() bool { return n.state == succeeded && n.digest != "" }

func countDigests(nodes []nodeProgress) (digests []v1alpha1.DigestCount) {
	counts := map[string]int32{}
	for i := range nodes {
		if nodes[i].hasKnownDigest() {
			counts[nodes[i].digest]++
		}
	}
	for digest, count := range counts {
		digests = append(digests, v1alpha1.DigestCount{Digest: digest, Nodes: count})
	}
	slices.SortFunc(digests, func(a, b v1alpha1.DigestCount) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Digest, b.Digest))
	})
	return digests[:min(len(digests), mostDigests)]
}

// digestRemark compares only nodes of one platform, since some runtimes report the digest of that platform's manifest.
func digestRemark(nodes []nodeProgress) string {
	firsts := map[platform]*nodeProgress{}
	for i := range nodes {
		node := &nodes[i]
		if !node.hasKnownDigest() {
			continue
		}
		first := cmp.Or(firsts[node.target.platform], node)
		firsts[node.target.platform] = first
		if first.digest != node.digest {
			return "the tag has moved: " + first.target.name + " and " + node.target.name + " hold different digests"
		}
	}
	return ""
}
