package steps

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// intactRecord returns nil if there is no record, or if someone else has edited it. It could skip a step.
func intactRecord(state *berthv1alpha1.RolloutState) *record {
	if state == nil || state.Status.Canary == nil {
		return nil
	}
	stored := state.Status.Canary
	if stored.Checksum != checksumOf(*stored) {
		return nil
	}
	return stored
}

func sealed(r record) *record {
	r.Checksum = checksumOf(r)
	return &r
}

// checksumOf must stay as it is, and new fields must be omitted when empty, or an upgrade would begin every run again.
func checksumOf(r record) string {
	r.Checksum = ""
	data, _ := json.Marshal(r) // it has no value that JSON lacks
	return digestOf(string(data))
}

func digestOf(parts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}

// SameButForCounts reports whether two records, which may be nil, differ at most in their counts of pods.
func SameButForCounts(a, b *berthv1alpha1.CanaryStatus) bool {
	if a == nil || b == nil {
		return a == b
	}
	withCountsOfB := *a
	withCountsOfB.WantedPods = b.WantedPods
	withCountsOfB.AvailablePods = b.AvailablePods
	return checksumOf(withCountsOfB) == b.Checksum
}
