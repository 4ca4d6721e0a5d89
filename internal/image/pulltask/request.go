package pulltask

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Request is a job asking a node to pull. The methods of Board publish it, with Task, Demand and imageref.Key.
type Request struct {
	Job   corev1.ObjectReference
	Image imageref.Key
	// Renewals is 0 at first, and one more each time that the job wants the pull repeated.
	Renewals int32

	ImagePullPolicy corev1.PullPolicy
	Policy          v1alpha1.ImageTagPullPolicy
	Secrets         []v1alpha1.ReferenceObject
	SandboxConfig   *v1alpha1.SandboxConfig

	// Refusal is why the API server would not store the request.
	Refusal string
}

// MetBy reports whether the NodeImage already holds the request.
func (r *Request) MetBy(task Task) bool {
	return task.State != Absent && task.Claim.Renewals >= r.Renewals
}
