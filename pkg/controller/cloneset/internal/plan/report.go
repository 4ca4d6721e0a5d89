package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// PodReport is one pod as the planner sees it.
type PodReport struct {
	Name     string `json:"name"`
	Node     string `json:"node,omitempty"`
	Revision string `json:"revision"`
	// Phase is ready, pulling, draining, restarting, deleting, held or unready.
	Phase string `json:"phase"`
	// Restarts counts all of its containers' restarts, and PlannedRestarts those that updates caused.
	Restarts        int32 `json:"restarts"`
	PlannedRestarts int32 `json:"plannedRestarts"`
	// Next is what an update would do to an old pod.
	Next *Route `json:"next,omitempty"`
	// Detail is why it is not available, or how it was edited.
	Detail string `json:"detail,omitempty"`
}

// Route is how a pod reaches the update revision.
type Route struct {
	// Method is metadata, in-place, recreate or blocked.
	Method string `json:"method"`
	// Cause names the fields that decide.
	Cause    string   `json:"cause,omitempty"`
	Restarts []string `json:"restarts,omitempty"`
	Resizes  bool     `json:"resizes,omitempty"`
}

func (m method) String() string { return [...]string{"metadata", "in-place", "recreate", "blocked"}[m] }

// Report describes the active pods, by name.
func Report(snapshot Snapshot, now time.Time) (reports []PodReport) {
	p := run(snapshot, now)
	for _, m := range slices.SortedFunc(slices.Values(p.active), func(a, b *member) int { return cmp.Compare(a.Name, b.Name) }) {
		r := PodReport{Name: m.Name, Node: m.Spec.NodeName, Revision: m.Labels[appsv1.ControllerRevisionHashLabelKey]}
		for _, status := range slices.Concat(m.Status.InitContainerStatuses, m.Status.ContainerStatuses) {
			r.Restarts += status.RestartCount
		}
		r.PlannedRestarts = min(inplace.PlannedRestarts(m.Pod), r.Restarts)
		pending := p.canUpdate() && !m.updated && !m.leaving && !m.specified
		if pending {
			r.Next = p.describeRoute(m)
		}
		r.Phase = phaseOf(m, pending && p.clearanceOf(m).state >= imagePending)
		if !m.available {
			r.Detail = cmp.Or(podFault(m.Pod), m.progress.Obstacle, podDelay(m))
		}
		if m.edited != "" {
			r.Detail = "edited: " + m.edited
		}
		reports = append(reports, r)
	}
	return reports
}

func phaseOf(m *member, pulling bool) string {
	switch {
	case m.leaving || m.specified:
		return "deleting"
	case m.progress.Phase == inplace.PhaseDraining:
		return "draining"
	case m.progress.Phase == inplace.PhaseRestarting:
		return "restarting"
	case m.state() == v1alpha1.LifecycleStatePreparingUpdate || m.state() == v1alpha1.LifecycleStateUpdated:
		return "held"
	case pulling:
		return "pulling"
	case m.ready:
		return "ready"
	default:
		return "unready"
	}
}

func (p *planner) describeRoute(m *member) *Route {
	r := p.routeOf(m)
	described := &Route{Method: r.method.String(), Cause: r.cause}
	if r.method == restart {
		spec, effect := &p.Update.Template.Spec, p.target(p.Update, r.change).EffectOn(m.Pod)
		var fields []string
		for name := range r.change.Images {
			fields = append(fields, podstate.FieldOf(spec, name)+".image")
		}
		for name := range r.change.Resources {
			fields = append(fields, podstate.FieldOf(spec, name)+".resources")
		}
		if field := cmp.Or(effect.RestartAnnotation, effect.NeedsDaemon); field != "" {
			fields = append(fields, field)
		}
		slices.Sort(fields)
		described.Cause, described.Restarts, described.Resizes = strings.Join(fields, ", "), effect.Restarts, effect.Resizes
	}
	return described
}
