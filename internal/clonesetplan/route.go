package clonesetplan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-project/berth/internal/podstate"
	"github.com/berth-project/berth/internal/podtemplate"
	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// method is how an old pod reaches the update revision.
type method int

const (
	relabel method = iota // in place, with no container touched
	restart               // in place, with a container restarted or resized
	replace
	blocked // it would have to be replaced, which the strategy forbids
)

type route struct {
	method method
	change inplace.Change
	cause  string // why not in place
	// containers are the update revision's that get new images, by name.
	containers []*corev1.Container
}

// Diffs holds the change between pairs of revisions, or why there is none.
type Diffs map[[2]*revision.Revision]diff

type diff struct {
	change inplace.Change
	err    error
}

func (d Diffs) between(from, to *revision.Revision) (inplace.Change, error) {
	pair := [2]*revision.Revision{from, to}
	if _, known := d[pair]; !known {
		change, err := inplace.DefaultChange(from.Template, to.Template)
		d[pair] = diff{change, err}
	}
	return d[pair].change, d[pair].err
}

// routeOf compares each pair of revisions once, and then sees what the change does to this pod.
func (p *planner) routeOf(m *member) *route {
	if m.route == nil {
		r, known := p.routes[m.revision]
		if !known {
			r = new(p.routeFrom(m.revision))
			p.routes[m.revision] = r
		}
		m.route = p.fit(r, m)
	}
	return m.route
}

func (p *planner) fit(r *route, m *member) *route {
	if r.method != restart {
		return r
	}
	effect := r.change.EffectOn(m.Pod, p.Update.Template)
	if !effect.Disturbs() {
		return &route{method: relabel, change: r.change, containers: r.containers}
	}
	if err := inplace.Check(m.Pod, p.target(p.Update, r.change)); err != nil {
		return new(p.notInPlace(err.Error()))
	}
	if effect.NeedsDaemon != "" && m.Spec.NodeName != "" && !p.hasDaemon(m.Spec.NodeName) {
		return new(p.notInPlace(effect.NeedsDaemon + " needs a container restart, and the pod's node has no daemon to make it"))
	}
	return r
}

func (p *planner) hasDaemon(node string) bool {
	if p.Pulls == nil {
		return false
	}
	_, nodeImage := p.Pulls.Node(node)
	return nodeImage != nil && nodeImage.Status.Daemon != nil && nodeImage.Status.Daemon.RestartsContainers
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
	change, err := p.Diffs.between(from, p.Update)
	if err != nil {
		return p.notInPlace(err.Error())
	}
	r := route{method: restart, change: change}
	for _, name := range slices.Sorted(maps.Keys(change.Images)) {
		r.containers = append(r.containers, podstate.Container(&p.Update.Template.Spec, name))
	}
	return r
}

func (p *planner) notInPlace(cause string) route {
	if p.Set.Spec.UpdateStrategy.Type == v1alpha1.InPlaceOnlyCloneSetUpdateStrategyType {
		return route{method: blocked, cause: cause}
	}
	return route{method: replace, cause: cause}
}

func (p *planner) target(to *revision.Revision, change inplace.Change) inplace.Target {
	hooks, now, keepManagedFields := p.hooks, p.now, p.options.keepManagedFields || !p.ClearManagedFields
	return inplace.Target{
		Revision: to.Name, Template: to.Template, Change: change, GracePeriod: p.limits.grace, NoDrain: p.options.noDrain,
		Decorate: func(pod *corev1.Pod, phase inplace.Phase) {
			// The state changes together with the revision. A label in a write before that would keep the kubelet busy.
			if phase != inplace.PhaseDraining || pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == revision.Hash(to.Name) {
				hooks.followUpdate(pod, phase, now)
			}
			if phase == inplace.PhaseRestarting && !keepManagedFields {
				clearRoutineManagers(pod)
			}
		},
	}
}

// ownTarget is the revision that the pod's label names.
func (p *planner) ownTarget(m *member) inplace.Target {
	if m.revision != nil {
		return p.target(m.revision, inplace.Change{})
	}
	missing := &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: m.Labels[appsv1.ControllerRevisionHashLabelKey]}}
	return p.target(&revision.Revision{ControllerRevision: missing}, inplace.Change{})
}

// resumeTarget adds what a pod whose annotations were lost was most likely doing: the
// change from the current revision, or at least its metadata.
func (p *planner) resumeTarget(m *member) inplace.Target {
	target := p.ownTarget(m)
	if target.Template == nil || p.current == nil || p.current.Template == nil {
		return target
	}
	var err error
	if target.Change, err = p.Diffs.between(p.current, m.revision); err != nil {
		target.Change, _ = inplace.DefaultChange(&corev1.PodTemplateSpec{ObjectMeta: p.current.Template.ObjectMeta}, &corev1.PodTemplateSpec{ObjectMeta: target.Template.ObjectMeta})
	}
	return target
}
