package podstate

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// RestartRequest is the content of berthv1alpha1.RestartRequestAnnotation.
type RestartRequest struct {
	// UID is the pod's. A request that has found its way into a template thus restarts no new pod.
	UID types.UID `json:"uid"`
	// Containers is empty for all of the template's.
	Containers []string `json:"containers,omitempty"`
	// Recreate asks for a new pod.
	Recreate bool `json:"recreate,omitempty"`
}

// RestartRequestOf returns nil if the pod has no request that is meant for it.
func RestartRequestOf(pod *corev1.Pod) *RestartRequest {
	text, found := pod.Annotations[berthv1alpha1.RestartRequestAnnotation]
	if !found {
		return nil
	}
	var request RestartRequest
	if json.Unmarshal([]byte(text), &request) != nil || request.UID != pod.UID {
		return nil
	}
	return &request
}

// With returns the request that covers both.
func (r RestartRequest) With(other RestartRequest) RestartRequest {
	both := RestartRequest{UID: r.UID, Recreate: r.Recreate || other.Recreate}
	if len(r.Containers) > 0 && len(other.Containers) > 0 {
		both.Containers = sets.List(sets.New(r.Containers...).Insert(other.Containers...))
	}
	return both
}
