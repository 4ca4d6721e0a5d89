package forecast

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// Pulls is what is known of the images on nodes.
type Pulls struct {
	// Jobs are all that the workload controls.
	Jobs []*v1alpha1.ImagePullJob
	// NodeImage returns a node's NodeImage, or nil. It is required, and is called only if there are pods to update.
	NodeImage func(node string) *v1alpha1.NodeImage
}

// PlannerPulls returns the planner's form of pulls, which may be nil.
func PlannerPulls(pulls *Pulls) *rollout.Pulls {
	if pulls == nil {
		return nil
	}
	return &rollout.Pulls{
		Jobs: pulls.Jobs,
		Node: func(name string) (*corev1.Node, *v1alpha1.NodeImage) { return nil, pulls.NodeImage(name) },
	}
}

// NextRevision makes up the revision in which a defaulted template would be stored.
func NextRevision(history revision.History, name string, template *corev1.PodTemplateSpec) *revision.Revision {
	return &revision.Revision{
		ControllerRevision: &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Revision:   history.NextNumber(),
		},
		Template: template,
	}
}
