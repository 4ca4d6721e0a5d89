package pulltask

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// mostSandboxBytes bounds a job's sandbox config, which is copied into the NodeImage of each of its nodes.
const mostSandboxBytes = 32 << 10

// CheckSandbox refuses a sandbox config that is too large. It may be nil.
func CheckSandbox(sandbox *v1alpha1.SandboxConfig) error {
	if size := termsSize(nil, sandbox); size > mostSandboxBytes {
		return fmt.Errorf("it has %d bytes as JSON, and the limit is %d", size, mostSandboxBytes)
	}
	return nil
}

// SandboxWithin returns a config that CheckSandbox accepts. It leaves out annotations before labels, largest first.
func SandboxWithin(labels, annotations map[string]string) *v1alpha1.SandboxConfig {
	room := mostSandboxBytes - len(`{"labels":{},"annotations":{}}`)
	sandbox := &v1alpha1.SandboxConfig{}
	sandbox.Labels, room = smallestEntries(labels, room)
	sandbox.Annotations, _ = smallestEntries(annotations, room)
	return sandbox
}

// smallestEntries returns as many entries as fit into room, and the room that is left.
func smallestEntries(entries map[string]string, room int) (kept map[string]string, left int) {
	sizes := make(map[string]int, len(entries))
	for key, value := range entries {
		sizes[key] = encodedSize(key) + encodedSize(value) + len(":,")
	}
	smallestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b)) }
	kept = maps.Clone(entries)
	for _, key := range slices.SortedFunc(maps.Keys(entries), smallestFirst) {
		if sizes[key] > room {
			delete(kept, key)
			continue
		}
		room -= sizes[key]
	}
	return kept, room
}
