// Package preview says what the CloneSet controller would do, without doing it. It runs the controller's own planner.
//
// [Report] describes the pods of a rollout that is under way. [Forecast] works out the rollout that a changed spec
// would cause. Neither changes the objects that it is given.
package preview

import (
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/forecast"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

// Snapshot is a CloneSet and the objects that the controller would read for it.
type Snapshot struct {
	// Set is required.
	Set *v1alpha1.CloneSet
	// Pods are all that the set controls, terminating and finished ones too, in any order.
	Pods []*corev1.Pod
	// Revisions are all that the set controls, in any order.
	Revisions []*appsv1.ControllerRevision
	// Pulls is nil if nothing is known of the images on nodes. The preview is then that of a cluster in which neither
	// the image controllers nor the daemon run.
	Pulls *Pulls
	// Policy is the RolloutPolicy that the set names, and State its RolloutState. Each is nil if there is none.
	Policy *berthv1alpha1.RolloutPolicySpec
	State  *berthv1alpha1.RolloutState
}

// Pulls is what is known of the images on nodes.
type Pulls = forecast.Pulls

// Validate says why the controller would refuse a spec that the CRD's schema accepts. It returns nil if it would not.
func Validate(spec *v1alpha1.CloneSetSpec) error {
	if problem := plan.Validate(spec); problem != "" {
		return errors.New(problem)
	}
	return nil
}

// Patience is how long the controller lets an obstacle last that may pass by itself, such as a pod that waits for a
// node, before it calls the rollout stalled.
func Patience(spec *v1alpha1.CloneSetSpec) time.Duration {
	return plan.Patience(spec)
}

// forPlanner returns the planner's form of the snapshot. It leaves the update revision for the caller to choose.
func (s Snapshot) forPlanner() plan.Snapshot {
	return plan.Snapshot{
		Set:     s.Set,
		Pods:    s.Pods,
		History: revision.DecodeHistory(s.Revisions),
		Pulls:   forecast.PlannerPulls(s.Pulls),
		Steps:   steps.Snapshot{State: s.State, Policy: s.Policy},
	}
}
