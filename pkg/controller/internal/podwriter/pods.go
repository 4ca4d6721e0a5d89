package podwriter

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/inplace"
)

// Pods is the in-place updater's adapter for one workload's pods. It records every patch in the workload's ledger.
type Pods struct {
	// PodAdapter serves the reads.
	inplace.PodAdapter
	Writes ownwrites.Client[*corev1.Pod]
}

// Patch implements inplace.PodAdapter.
func (p Pods) Patch(
	ctx context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string,
) (*corev1.Pod, error) {
	patched, err := p.Writes.Patch(ctx, pod.Name, patchType, data, metav1.PatchOptions{}, subresources...)
	return patched, jsonpatch.AsConflict(err, corev1.Resource("pods"), pod.Name)
}
