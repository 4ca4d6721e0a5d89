package inplace

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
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
		data, err := jsonpatch.StrategicAtVersion(before.DeepCopy(), w.Pod)
		return types.StrategicMergePatchType, data, err
	}
	data, err := w.JSONPatch()
	return types.JSONPatchType, data, err
}
