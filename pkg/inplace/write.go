package inplace

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-project/berth/internal/pod/podedit"
)

// subresource is the part of a pod that a write goes to.
type subresource string

const (
	podItself         subresource = ""
	statusSubresource subresource = "status"
	resizeSubresource subresource = "resize"
)

// write is the patch of one step.
type write struct {
	*podedit.Edit
	to subresource
	// phase is the one that the write leaves the pod in.
	phase Phase
	// freeForm says that a caller's function may have changed any field.
	freeForm bool
}

func (w *write) subresources() []string {
	if w.to == podItself {
		return nil
	}
	return []string{string(w.to)}
}

// encode returns a JSON patch, or a strategic merge patch for fields that podedit does not know.
func (w *write) encode(before *corev1.Pod) (types.PatchType, []byte, error) {
	if w.freeForm {
		data, err := strategicMergePatch(before, w.Pod)
		return types.StrategicMergePatchType, data, err
	}
	data, err := w.JSONPatch()
	return types.JSONPatchType, data, err
}

func strategicMergePatch(before, after *corev1.Pod) ([]byte, error) {
	// Left out of the original, the UID and the version enter the patch as preconditions.
	original := *before
	original.UID = ""
	original.ResourceVersion = ""
	from, err := json.Marshal(&original)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, corev1.Pod{})
}
