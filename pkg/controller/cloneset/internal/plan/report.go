package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// PodReport is one pod as the planner sees it. Package preview publishes a copy, and describes the fields.
type PodReport struct {
	Name, Node, Revision, Phase string
	Restarts, PlannedRestarts   int32
	Next                        *Route
	Detail                      string
}

// Route is how a pod reaches the update revision.
type Route struct {
	Method, Cause string
	Restarts      []string
	Resizes       bool
}

var methodNames = map[rollout.Method]string{
	rollout.Metadata: "metadata",
	rollout.Restart:  "in-place",
	rollout.Replace:  "recreate",
	rollout.Blocked:  "blocked",
}

// Report describes the active pods, by name.
func Report(snapshot Snapshot, now time.Time) (reports []PodReport) {
	plan := Make(snapshot, now)
	pods := plan.summary.pods
	for _, pod := range slices.SortedFunc(slices.Values(pods.active), rollout.ByName) {
		reports = append(reports, reportOn(plan.rollout, pod, pods.stays(pod)))
	}
	return reports
}

func reportOn(r *rollout.Rollout, pod *rollout.Pod, stays bool) PodReport {
	report := PodReport{
		Name:     pod.Name,
		Node:     pod.Spec.NodeName,
		Revision: pod.Labels[appsv1.ControllerRevisionHashLabelKey],
		Detail:   detailOf(pod),
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		report.Restarts += status.RestartCount
	}
	report.PlannedRestarts = min(inplace.PlannedRestarts(pod.Pod), report.Restarts)

	pulling := false
	if stays && r.Goal.CanUpdate() && r.Goal.IsOld(pod) {
		report.Next = describeRoute(r, pod)
		pulling = r.Images.StateOf(pod) >= rollout.ImagePending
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

func describeRoute(r *rollout.Rollout, pod *rollout.Pod) *Route {
	route := r.Routes.Of(pod)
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
	slices.Sort(fields)
	return &Route{
		Method:   methodNames[route.Method],
		Cause:    strings.Join(fields, ", "),
		Restarts: effect.Restarts,
		Resizes:  effect.Resizes,
	}
}
