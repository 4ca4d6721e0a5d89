package plan

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// stableRevision returns the revision that a rollout comes from, and that a revert or a rollback goes back to.
//
// That is status.currentRevision, which however has to follow the pods. Once a broken v2 has reached
// all of them it names v2, and only status.lastAvailableRevision remembers v1.
func (p *planner) stableRevision() *revision.Revision {
	current := p.History.Named(p.Set.Status.CurrentRevision)
	lastAvailable := p.History.Named(p.Set.Status.LastAvailableRevision)
	if lastAvailable == nil || lastAvailable == current || len(p.Pods) == 0 {
		return cmp.Or(current, p.template)
	}
	if current == nil || current == p.template || lastAvailable == p.template {
		return lastAvailable
	}
	currentServes := slices.ContainsFunc(p.Pods, func(pod *corev1.Pod) bool {
		return pod.Labels[appsv1.ControllerRevisionHashLabelKey] == current.Name &&
			podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
	})
	if currentServes {
		return current
	}
	return lastAvailable
}

// revisionName also answers for a pod whose revision is missing.
func (m *member) revisionName() string {
	if m.revision != nil {
		return m.revision.Name
	}
	return m.Labels[appsv1.ControllerRevisionHashLabelKey]
}

// rolledOut reports whether the set has its pods, all updated and ready.
func (p *planner) rolledOut(s *v1alpha1.CloneSetStatus) bool {
	if p.template == nil || p.plan.conditions.refusal != "" || p.direction != forward {
		return false
	}
	return s.UpdatedReplicas == s.Replicas && int(s.UpdatedReadyReplicas) >= p.limits.replicas
}

// currentRevisionName names a revision that some pod runs, if there is a pod:
// Kruise Rollouts points the stable Service at it.
func (p *planner) currentRevisionName(s *v1alpha1.CloneSetStatus) string {
	if p.rolledOut(s) {
		return p.template.Name
	}
	stored := &p.Set.Status
	stable := ""
	if p.current != nil {
		stable = p.current.Name
	}
	if len(p.active) == 0 {
		return stable
	}

	pods := map[string]int{}
	for _, m := range p.active {
		pods[m.revisionName()]++
	}
	delete(pods, "")
	if stable == stored.LastAvailableRevision && pods[stable] > 0 {
		return stable
	}
	if pods[stored.CurrentRevision] > 0 {
		return stored.CurrentRevision
	}
	if len(pods) > 1 {
		delete(pods, s.UpdateRevision)
	}
	commonest := ""
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		if pods[name] > pods[commonest] {
			commonest = name
		}
	}
	return commonest
}

func (p *planner) lastAvailableRevisionName(s *v1alpha1.CloneSetStatus) string {
	if p.rolledOut(s) && s.Replicas > 0 && s.UpdatedAvailableReplicas == s.Replicas {
		return p.template.Name
	}
	stored := p.Set.Status.LastAvailableRevision
	if stored != "" || p.current == nil || p.current == p.template {
		return stored
	}
	// A set that is taken over in mid-rollout has none yet, and would lose its way back with its last old pod.
	stablePods := filter(p.active, func(m *member) bool { return m.revision == p.current })
	if len(stablePods) == 0 || slices.ContainsFunc(stablePods, isUnavailable) {
		return ""
	}
	return p.current.Name
}

// abandonedRevisions names the other revisions that pods run after the template has gone back to the stable one.
func (p *planner) abandonedRevisions() []string {
	if p.template == nil || p.current != p.template {
		return nil
	}
	// The template also stands in for a stable revision that is missing, which is no revert.
	stored := &p.Set.Status
	if p.template.Name != stored.CurrentRevision && p.template.Name != stored.LastAvailableRevision {
		return nil
	}
	names := sets.New[string]()
	for _, m := range p.active {
		if m.revision != p.template {
			names.Insert(m.revisionName())
		}
	}
	return sets.List(names)
}
