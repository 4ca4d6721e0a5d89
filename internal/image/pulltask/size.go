package pulltask

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// The bytes of an entry with its answer, and of an owner with its claim, less their names and messages.
const (
	entryBytes = 520
	ownerBytes = 340
)

// entrySize counts the name in the spec, the status and the image ID, and the tag in the first two.
func entrySize(key imageref.Key) int { return entryBytes + 3*len(key.Name) + 2*len(key.Tag) }

func ownerSize(owner corev1.ObjectReference) int {
	return ownerBytes + len(owner.Namespace) + len(owner.Name)
}

// termsSize measures those of a job's terms whose size its author decides.
func termsSize(secrets []v1alpha1.ReferenceObject, sandbox *v1alpha1.SandboxConfig) int {
	size := 0
	if len(secrets) > 0 {
		size += encodedSize(secrets)
	}
	if sandbox != nil {
		size += encodedSize(sandbox)
	}
	return size
}

// storedSize doubles the size of terms, which are kept under the tag and again under the image's name.
func storedSize(termsBytes int) int { return 2 * termsBytes }

func encodedSize[T string | []v1alpha1.ReferenceObject | *v1alpha1.SandboxConfig](value T) int {
	encoded, _ := json.Marshal(value) // plain data always encodes
	return len(encoded)
}
