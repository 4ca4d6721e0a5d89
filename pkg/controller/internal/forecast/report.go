package forecast

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// PodReport is one pod as the controller sees it.
type PodReport struct {
	Name string `json:"name"`
	// Node is empty until the pod is scheduled.
	Node string `json:"node,omitempty"`
	// Revision names the pod's ControllerRevision.
	Revision string `json:"revision"`
	// Phase is ready, pulling, draining, restarting, deleting, held (by a lifecycle hook) or unready.
	Phase string `json:"phase"`
	// Restarts counts the restarts of all the pod's containers.
	Restarts int32 `json:"restarts"`
	// PlannedRestarts counts those of the Restarts that updates caused.
	PlannedRestarts int32 `json:"plannedRestarts"`
	// Next is what an update would do to the pod. It is nil if the pod has no update ahead of it.
	Next *Route `json:"next,omitempty"`
	// AwaitsRestart says that the pod has stale configuration, or that a restart of it was requested.
	AwaitsRestart bool `json:"awaitsRestart,omitempty"`
	// Detail tells a person why the pod is not available, or how it was edited.
	Detail string `json:"detail,omitempty"`
}

// Route is how a pod reaches the update revision.
type Route struct {
	// Method is metadata, in-place, recreate or blocked.
	Method string `json:"method"`
	// Cause tells a person which fields decide the method.
	Cause string `json:"cause,omitempty"`
	// Restarts names the containers that an in-place update restarts.
	Restarts []string `json:"restarts,omitempty"`
	// Resizes says that an in-place update changes the pod's resources.
	Resizes bool `json:"resizes,omitempty"`
}

var methodNames = map[rollout.Method]string{
	rollout.Metadata: "metadata",
	rollout.Restart:  "in-place",
	rollout.Replace:  "recreate",
	rollout.Blocked:  "blocked",
}

// Replacement is the route of a pod that a new one replaces.
func Replacement(cause string) *Route {
	return &Route{Method: methodNames[rollout.Replace], Cause: cause}
}

// ReportOn describes one pod of a rollout. A pod that does not stay is about to be deleted.
func ReportOn(r *rollout.Rollout, pod *rollout.Pod, stays bool) PodReport {
	report := PodReport{
		Name:     pod.Name,
		Node:     pod.Spec.NodeName,
		Revision: pod.Labels[appsv1.ControllerRevisionHashLabelKey],
		Detail:   detailOf(pod),

		AwaitsRestart: pod.AwaitsRestart(),
	}
	report.Restarts = podstate.Restarts(pod.Pod)
	report.PlannedRestarts = min(inplace.PlannedRestarts(pod.Pod), report.Restarts)

	pulling := false
	if stays && r.Goal.CanUpdate() && r.Goal.IsOld(pod) {
		report.Next = describeRoute(r, pod, r.Routes.Of(pod))
		pulling = r.Images.StateOf(pod) >= rollout.ImagePending
	} else if stays && r.Goal.CanUpdate() && pod.Owed != nil {
		report.Next = describeRoute(r, pod, r.Routes.OfRestart(pod))
	}
	report.Phase = phaseOf(pod, stays, pulling)
	return report
}

func detailOf(pod *rollout.Pod) string {
	switch {
	case pod.Edit != "":
		return "edited: " + pod.Edit
	case pod.IsUnavailable():
		return cmp.Or(rollout.Fault(pod.Pod), pod.Progress.Obstacle, rollout.Delay(pod))
	case pod.StaleBy.Name != "":
		return "may lack the present content of " + pod.StaleBy.String()
	default:
		return ""
	}
}

func phaseOf(pod *rollout.Pod, stays, pulling bool) string {
	switch {
	case !stays:
		return "deleting"
	case pod.Progress.Phase == inplace.PhaseDraining:
		return "draining"
	case pod.Progress.Phase == inplace.PhaseRestarting:
		return "restarting"
	case pod.State == v1alpha1.LifecycleStatePreparingUpdate, pod.State == v1alpha1.LifecycleStateUpdated:
		return "held"
	case pulling:
		return "pulling"
	case pod.IsReady():
		return "ready"
	default:
		return "unready"
	}
}

func describeRoute(r *rollout.Rollout, pod *rollout.Pod, route *rollout.Route) *Route {
	if route.Method != rollout.Restart {
		return &Route{Method: methodNames[route.Method], Cause: route.Cause}
	}
	spec := &r.Goal.Target.Template.Spec
	effect := r.Routes.Effect(pod, route)
	var fields []string
	for name := range route.Change.Images {
		fields = append(fields, podstate.FieldOf(spec, name)+".image")
	}
	for name := range route.Change.Resources {
		fields = append(fields, podstate.FieldOf(spec, name)+".resources")
	}
	if field := cmp.Or(effect.RestartAnnotation, effect.NeedsDaemon); field != "" {
		fields = append(fields, field)
	}
	if pod.Owed != nil {
		fields = append(fields, pod.Owed.Cause)
	}
	slices.Sort(fields)
	fields = slices.Compact(fields)
	return &Route{
		Method:   methodNames[route.Method],
		Cause:    strings.Join(fields, ", "),
		Restarts: effect.Restarts,
		Resizes:  effect.Resizes,
	}
}
