package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/pod/launchorder"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

var readinessGates = []corev1.PodConditionType{v1alpha1.InPlaceUpdateReady, v1alpha1.KruisePodReady}

// Upkeep is the bookkeeping that a pod lacks. All of it fits one write to the pod's status.
type Upkeep struct {
	OpenGates bool
	// State is the lifecycle state to be in, with its readiness holds; empty if the pod is.
	State v1alpha1.LifecycleState
	// Arm puts back the marks of the inPlaceUpdate hook.
	Arm   bool
	hooks hooks
	// TemplateHash is set if the pod lacks that label.
	TemplateHash string
	// EndSurge makes a surge pod an ordinary one.
	EndSurge bool
	// ForgetAbandoned drops the note of an abandoned update to a revision that is no longer wanted.
	ForgetAbandoned bool
}

// ApplyTo edits a copy of a pod.
func (u Upkeep) ApplyTo(pod *corev1.Pod, now time.Time) {
	if u.OpenGates {
		for _, gate := range unsetGates(pod) {
			podstate.SetCondition(pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue}, now)
		}
	}
	if u.State != "" {
		u.hooks.enter(pod, u.State, now)
	}
	if u.Arm {
		arm(u.hooks.InPlaceUpdate, pod)
	}
	if u.TemplateHash != "" {
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = u.TemplateHash
	}
	if u.EndSurge {
		delete(pod.Annotations, v1alpha1.SurgeAnnotation)
	}
	if u.ForgetAbandoned {
		delete(pod.Annotations, v1alpha1.AbandonedUpdateAnnotation)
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

// prepares reports whether the pod enters a hook that takes it from the budget.
func (u Upkeep) prepares() bool {
	return u.State == v1alpha1.LifecycleStatePreparingUpdate || u.State == v1alpha1.LifecycleStatePreparingDelete
}

// tendTheRest serves the pods that no other step chose. No pause, strategy or budget holds this back.
func (p *planner) tendTheRest() {
	for _, m := range p.active {
		if m.hasAction {
			continue
		}
		p.wakeAt(m.progress.NextAt)
		if m.updating() && m.progress.Due {
			p.act(m, Action{Verb: Advance, Target: p.resumeTarget(m)})
		} else if step := launchorder.Next(m.Pod); step != nil {
			p.act(m, Action{Verb: Launch, Launch: step})
		} else if upkeep := p.upkeepFor(m); upkeep != (Upkeep{hooks: p.hooks}) {
			// A hook's markPodNotReady costs nothing only while the pod is still down.
			p.act(m, Action{Verb: Maintain, Upkeep: upkeep, OnlyIfUnchanged: upkeep.prepares() && !m.serving && !m.leaving})
		}
	}
}

func (p *planner) upkeepFor(m *member) Upkeep {
	state := p.hooks.settled(m.Pod)
	switch {
	// markPodNotReady was turned on during its wait, and the budget may be spent by now.
	case m.preparing && m.state() == v1alpha1.LifecycleStatePreparingUpdate && m.serving && marksNotReady(p.hooks.InPlaceUpdate):
		return Upkeep{hooks: p.hooks}
	case m.leaving, m.preparing && m.state() == v1alpha1.LifecycleStatePreparingUpdate:
		state = m.state()
	// An unscheduled pod cannot be ready, and a write would race the scheduler's.
	case m.updating(), m.Spec.NodeName == "" && m.state() == v1alpha1.LifecycleStatePreparingNormal:
		return Upkeep{hooks: p.hooks}
	}
	u := p.upkeep(m.Pod, state)
	u.EndSurge = !m.extra && !m.specified && !m.leaving && p.selector != nil && m.Annotations[v1alpha1.SurgeAnnotation] != ""
	_, abandoned := m.Annotations[v1alpha1.AbandonedUpdateAnnotation]
	u.ForgetAbandoned = abandoned && p.Update != nil && (m.updated || abandonedCause(m.Pod, p.Update) == "")
	return u
}

// upkeep returns what the pod lacks to be in a state.
func (p *planner) upkeep(pod *corev1.Pod, state v1alpha1.LifecycleState) Upkeep {
	u := Upkeep{hooks: p.hooks, OpenGates: len(unsetGates(pod)) > 0}
	if _, changed := p.hooks.podReady(pod, state); changed || state != stateOf(pod) {
		u.State = cmp.Or(state, v1alpha1.LifecycleStateNormal)
	}
	if _, found := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; !found {
		u.TemplateHash = revision.Hash(pod.Labels[appsv1.ControllerRevisionHashLabelKey])
	}
	return u
}

func (p *planner) release(strays []*corev1.Pod) {
	for _, pod := range strays {
		p.plan.Actions = append(p.plan.Actions, Action{Verb: Release, Pod: pod})
	}
}

func (p *planner) pruneHistory() {
	inUse := sets.New(p.current, p.template, p.Update)
	if p.options.autoRollback {
		inUse.Insert(p.History.Named(p.Set.Status.LastAvailableRevision))
	}
	for _, m := range p.active {
		inUse.Insert(m.revision)
		if m.updating() && m.progress.From != "" {
			inUse.Insert(p.History.Named(m.progress.From))
		}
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
