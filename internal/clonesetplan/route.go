package clonesetplan

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-project/berth/internal/podtemplate"
	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// method is how an old pod reaches the update revision.
type method int

const (
	relabel method = iota // in place, with nothing restarted
	restart               // in place, out of service
	replace
	blocked // it would have to be replaced, which the strategy forbids
)

type route struct {
	method method
	change inplace.Change
	cause  string // why not in place
}

// routeOf compares each pair of revisions once.
func (p *planner) routeOf(m *member) route {
	r, known := p.routes[m.revision]
	if !known {
		r = p.routeFrom(m.revision)
		p.routes[m.revision] = r
	}
	if r.method == restart {
		if err := inplace.Check(m.Pod, r.change); err != nil {
			return p.notInPlace(err.Error())
		}
	}
	return r
}

func (p *planner) routeFrom(from *revision.Revision) route {
	if from == nil || from.Template == nil {
		return p.notInPlace("its revision is missing or unreadable")
	}
	if t := p.Set.Spec.UpdateStrategy.Type; t == v1alpha1.RecreateCloneSetUpdateStrategyType || t == "" {
		field := podtemplate.FirstDifference(&from.Template.Spec, &p.Update.Template.Spec)
		if field == "" {
			field = "metadata"
		}
		return route{method: replace, cause: fmt.Sprintf("%s changed and updateStrategy.type is ReCreate", field)}
	}
	switch change, err := (inplace.Policy{}).Diff(from.Template, p.Update.Template); {
	case err != nil:
		return p.notInPlace(err.Error())
	case change.Restarts():
		return route{method: restart, change: change}
	default:
		return route{method: relabel, change: change}
	}
}

func (p *planner) notInPlace(cause string) route {
	if p.Set.Spec.UpdateStrategy.Type == v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType {
		return route{method: blocked, cause: cause}
	}
	return route{method: replace, cause: cause}
}

func (p *planner) target(to *revision.Revision, change inplace.Change) inplace.Target {
	return inplace.Target{Revision: to.Name, Template: to.Template, Change: change, GracePeriod: p.limits.grace}
}

// ownTarget is the revision that the pod's label names.
func (p *planner) ownTarget(m *member) inplace.Target {
	if m.revision == nil {
		return inplace.Target{Revision: m.Labels[appsv1.ControllerRevisionHashLabelKey], GracePeriod: p.limits.grace}
	}
	return p.target(m.revision, inplace.Change{})
}
