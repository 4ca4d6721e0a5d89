package clonesetplan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/podstate"
	"github.com/berth-project/berth/internal/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

var readinessGates = []corev1.PodConditionType{v1alpha1.InPlaceUpdateReady, v1alpha1.KruisePodReady}

// Upkeep is the bookkeeping that a pod lacks. All of it fits one write to the pod's status.
type Upkeep struct {
	OpenGates bool
	// State is the lifecycle state to enter; empty to stay.
	State v1alpha1.LifecycleState
	// TemplateHash is set if the pod lacks that label.
	TemplateHash string
	// EndSurge makes a surge pod an ordinary one.
	EndSurge bool
}

// ApplyTo edits a copy of a pod.
func (u Upkeep) ApplyTo(pod *corev1.Pod, now time.Time) {
	if u.OpenGates {
		for _, gate := range unsetGates(pod) {
			podstate.SetCondition(pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue}, now)
		}
	}
	if u.State != "" {
		setState(pod, u.State, now)
	}
	if u.TemplateHash != "" {
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = u.TemplateHash
	}
	if u.EndSurge {
		delete(pod.Annotations, v1alpha1.SurgeAnnotation)
	}
}

func unsetGates(pod *corev1.Pod) (gates []corev1.PodConditionType) {
	for _, gate := range readinessGates {
		if podstate.Condition(pod, gate) == nil && podstate.HasGate(pod, gate) {
			gates = append(gates, gate)
		}
	}
	return gates
}

func setState(pod *corev1.Pod, state v1alpha1.LifecycleState, now time.Time) {
	if pod.Labels[v1alpha1.LifecycleStateLabel] != string(state) {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.LifecycleStateLabel, string(state))
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.LifecycleTimestampAnnotation, now.UTC().Format(time.RFC3339))
	}
}

// FollowUpdate keeps the lifecycle state in step with an in-place update's writes.
func FollowUpdate(pod *corev1.Pod, phase inplace.Phase, now time.Time) {
	if phase != inplace.PhaseIdle {
		setState(pod, v1alpha1.LifecycleStateUpdating, now)
	} else if pod.Labels[v1alpha1.LifecycleStateLabel] == string(v1alpha1.LifecycleStateUpdating) {
		setState(pod, v1alpha1.LifecycleStateNormal, now)
	}
}

// tendTheRest serves the pods that no other step chose. No pause, strategy or budget holds this back.
func (p *planner) tendTheRest() {
	for _, m := range p.active {
		switch {
		case m.hasAction:
		case m.updating() && m.progress.Due:
			p.act(m, Action{Verb: Advance, Target: p.resumeTarget(m)})
		case m.updating():
			p.wakeAt(m.progress.NextAt)
		// An unscheduled pod cannot be ready, and a write would race the scheduler's.
		case m.Spec.NodeName != "":
			if upkeep := p.upkeepFor(m); upkeep != (Upkeep{}) {
				p.act(m, Action{Verb: Maintain, Upkeep: upkeep})
			}
		}
	}
}

// resumeTarget adds what a pod whose annotations were lost most likely has to shed: the
// metadata of the current revision.
func (p *planner) resumeTarget(m *member) inplace.Target {
	target := p.ownTarget(m)
	if m.progress.Phase == inplace.PhaseDraining && target.Template != nil && p.current != nil && p.current.Template != nil {
		from := &corev1.PodTemplateSpec{ObjectMeta: p.current.Template.ObjectMeta}
		target.Change, _ = inplace.DefaultChange(from, &corev1.PodTemplateSpec{ObjectMeta: target.Template.ObjectMeta})
	}
	return target
}

func (p *planner) upkeepFor(m *member) Upkeep {
	u := Upkeep{
		OpenGates: len(unsetGates(m.Pod)) > 0,
		EndSurge:  !m.extra && !m.specified && p.selector != nil && m.Annotations[v1alpha1.SurgeAnnotation] != "",
	}
	if m.state() != v1alpha1.LifecycleStateNormal && m.state() != "" {
		u.State = v1alpha1.LifecycleStateNormal
	}
	if _, found := m.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; !found {
		u.TemplateHash = revision.Hash(m.Labels[appsv1.ControllerRevisionHashLabelKey])
	}
	return u
}

func (p *planner) release(strays []*corev1.Pod) {
	for _, pod := range strays {
		p.plan.Actions = append(p.plan.Actions, Action{Verb: Release, Pod: pod})
	}
}

func (p *planner) pruneHistory() {
	inUse := sets.New(p.current, p.Update)
	for _, m := range p.active {
		inUse.Insert(m.revision)
	}
	for _, creation := range p.plan.Creations {
		inUse.Insert(creation.Revision)
	}
	unused := slices.DeleteFunc(slices.Clone(p.History), inUse.Has)
	limit := max(int(ptr.Deref(p.Set.Spec.RevisionHistoryLimit, 10)), 0)
	p.plan.ObsoleteRevisions = unused[:max(len(unused)-limit, 0)]
}

func (p *planner) prunePodsToDelete() {
	// Writing a spec that could not be read in full is not worth the risk.
	if len(p.plan.PodsToDelete) == 0 || p.Set.Spec.DecodeError != "" {
		return
	}
	active := sets.New[string]()
	for _, m := range p.active {
		active.Insert(m.Name)
	}
	p.plan.PodsToDelete = slices.DeleteFunc(slices.Clone(p.plan.PodsToDelete), func(name string) bool { return !active.Has(name) })
}
