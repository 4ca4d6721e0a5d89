package jsonpatch

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// StrategicAtVersion returns a strategic merge patch that applies only to the version that was read. It serves for
// changes that are not known field by field. It changes before, which must be a copy.
func StrategicAtVersion[T metav1.Object](before, after T) ([]byte, error) {
	// Left out of the original, the UID and the version enter the patch as preconditions.
	before.SetUID("")
	before.SetResourceVersion("")
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, after)
}
