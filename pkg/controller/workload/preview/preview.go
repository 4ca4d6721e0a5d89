// Package preview says what Berth would do with a Deployment, a StatefulSet or a DaemonSet, without doing it. It runs
// the controller's own planner.
//
// [Report] describes the pods of a rollout that is under way. [Forecast] works out the rollout that a changed spec
// would cause, and what opting in would give. Neither changes the objects that it is given.
package preview

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/forecast"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
	"github.com/berth-project/berth/pkg/controller/workload/internal/plan"
)

// Snapshot is a workload and the objects that belong to it, in any order, with or without Berth's label.
type Snapshot struct {
	// Workload is a *Deployment, a *StatefulSet or a *DaemonSet. Anything else causes a panic.
	Workload interface {
		metav1.Object
		runtime.Object
	}
	// State is the status of its RolloutState, and empty if it has none.
	State berthv1alpha1.RolloutStateStatus
	// Pods are all that it or its ReplicaSets control, terminating and finished ones too.
	Pods []*corev1.Pod
	// ReplicaSets and Revisions are all that it controls.
	ReplicaSets []*appsv1.ReplicaSet
	Revisions   []*appsv1.ControllerRevision
	// Pulls is nil if nothing is known of the images on nodes. The preview is then that of a cluster in which neither
	// the image controllers nor the daemon run.
	Pulls *Pulls
	// Policy is the RolloutPolicy that it names, or nil.
	Policy *berthv1alpha1.RolloutPolicySpec
}

// These are the same as for a CloneSet.
type (
	// Pulls is what is known of the images on nodes.
	Pulls = forecast.Pulls
	// PodReport is one pod as the controller sees it.
	PodReport = forecast.PodReport
	// Route is how a pod reaches the update revision.
	Route = forecast.Route
	// Wave is what happens between one moment at which all pods are available and the next.
	Wave = forecast.Wave
)

// Report describes the workload's pods, sorted by name, on their way to its template. It leaves out terminating and
// finished pods, and makes no request. Complete says that the pods bear out a RolloutState that calls the rollout so.
func Report(snapshot Snapshot) (pods []PodReport, complete bool) {
	p := plan.Make(snapshot.forPlanner(), time.Now())
	return p.Report(), p.Complete()
}

func (s Snapshot) forPlanner() plan.Snapshot {
	snapshot := plan.Snapshot{
		Workload:    plan.Describe(s.Workload),
		Status:      s.State,
		Pods:        s.Pods,
		ReplicaSets: s.ReplicaSets,
		History:     revision.DecodeHistory(s.Revisions),
		Pulls:       forecast.PlannerPulls(s.Pulls),
		Steps:       steps.Snapshot{State: &berthv1alpha1.RolloutState{Status: s.State}, Policy: s.Policy},
	}
	return snapshot.ForPreview()
}
