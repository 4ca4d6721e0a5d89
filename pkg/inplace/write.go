package inplace

import (
	"context"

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

// send returns the stored pod. Podedit does not know all the fields that a free-form write may have changed.
func (w *write) send(ctx context.Context, pods PodAdapter, before *corev1.Pod) (*corev1.Pod, error) {
	if !w.freeForm {
		return w.Send(ctx, pods, w.subresources()...)
	}
	data, err := jsonpatch.StrategicAtVersion(before.DeepCopy(), w.Pod)
	if err != nil {
		return nil, err
	}
	return pods.Patch(ctx, before, types.StrategicMergePatchType, data, w.subresources()...)
}
