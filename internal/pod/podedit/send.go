package podedit

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// Patcher returns the stored pod. A failed JSON patch test is a Conflict error.
type Patcher interface {
	Patch(
		ctx context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string,
	) (*corev1.Pod, error)
}

// Send writes the edit and returns the stored pod; call it once.
//
// A JSON patch makes the API server encode and parse the whole pod twice. So where it can, Send first tries a strategic
// merge patch that requires the pod's resourceVersion. Only if the pod has changed do the JSON patch's tests decide.
func (e *Edit) Send(ctx context.Context, pods Patcher, subresources ...string) (*corev1.Pod, error) {
	if e.fitsStrategicPatch() && !kubeletIsAboutToWrite(e.before) {
		data, err := e.strategicPatch()
		if err != nil {
			return nil, err
		}
		patched, err := pods.Patch(ctx, e.before, types.StrategicMergePatchType, data, subresources...)
		if !apierrors.IsConflict(err) || e.requiresVersion {
			return patched, err
		}
	}
	data, err := e.JSONPatch()
	if err != nil {
		return nil, err
	}
	return pods.Patch(ctx, e.before, types.JSONPatchType, data, subresources...)
}

// kubeletIsAboutToWrite reports whether the pod's version is unlikely to last.
func kubeletIsAboutToWrite(pod *corev1.Pod) bool {
	return podstate.KubeletLags(pod) || !podstate.Is(pod, corev1.ContainersReady, corev1.ConditionTrue)
}
