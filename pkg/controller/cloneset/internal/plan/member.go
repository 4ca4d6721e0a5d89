package plan

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// member is an active pod of the set, with what the planner needs to know of it.
type member struct {
	*corev1.Pod
	revision       *revision.Revision // nil if it is missing
	progress       inplace.Progress
	lifecycleState v1alpha1.LifecycleState
	started        int // its startRank, which sorting reads often

	// A serving pod is Ready, and a ready one has no update under way either.
	updated, serving, ready, available bool
	// leaving is a pod that a preDelete hook holds, or has just let go.
	leaving bool
	// preparing is set for a pod that should stay in PreparingUpdate.
	preparing  bool
	readySince time.Time
	specified  bool
	// edited says how a pod of the template's revision differs from it; empty if it does not.
	edited string
	// extra is a pod that stands in during an in-place rollout.
	extra     bool
	hasAction bool
	// route and clearance are filled in on first use.
	route     *route
	clearance clearance
	cleared   bool
}

func (m *member) state() v1alpha1.LifecycleState { return m.lifecycleState }

// charged reports whether an earlier pass took the pod from the budget, though it may still serve.
func (m *member) charged() bool {
	return m.updating() || m.state() == v1alpha1.LifecycleStatePreparingUpdate
}

func (m *member) updating() bool { return m.progress.Phase != inplace.PhaseIdle }

// classify sorts the pods into active and finished, and returns those that have left the set.
func (p *planner) classify() (strays []*corev1.Pod) {
	named := sets.New(p.Set.Spec.ScaleStrategy.PodsToDelete...)
	p.active = make([]*member, 0, len(p.Pods))
	for _, pod := range p.Pods {
		_, hasID := pod.Labels[v1alpha1.InstanceIDLabel]
		switch {
		case pod.DeletionTimestamp != nil:
		case !hasID || (p.selector != nil && !p.selector.Matches(labels.Set(pod.Labels))):
			strays = append(strays, pod)
		case podstate.Finished(pod):
			p.finished = append(p.finished, pod)
		default:
			m := p.newMember(pod)
			_, labelled := pod.Labels[v1alpha1.SpecifiedDeleteLabel]
			m.specified = labelled || named.Has(pod.Name)
			p.active = append(p.active, m)
		}
	}
	return strays
}

func (p *planner) newMember(pod *corev1.Pod) *member {
	m := &member{Pod: pod, lifecycleState: stateOf(pod), started: startRank(pod), revision: p.History.Named(pod.Labels[appsv1.ControllerRevisionHashLabelKey])}
	m.updated = m.revision != nil && m.revision == p.Update
	m.leaving = m.state() == v1alpha1.LifecycleStatePreparingDelete
	m.progress = inplace.Policy{}.Inspect(pod, p.ownTarget(m), p.now)
	if m.progress.Phase == inplace.PhaseDraining {
		m.progress = inplace.Policy{}.Inspect(pod, p.resumeTarget(m), p.now)
		// Should its annotations be lost, only a dry run can tell which images the pod is to get.
		p.newPodOf(m.revision)
		p.plan.inquiry.due = true
	}
	if m.updated {
		m.edited = p.editOf(m)
	}

	ready := podstate.Condition(pod, corev1.PodReady)
	m.serving = ready != nil && ready.Status == corev1.ConditionTrue && pod.Status.Phase == corev1.PodRunning &&
		!podstate.Is(pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionFalse) && !podstate.Is(pod, v1alpha1.KruisePodReady, corev1.ConditionFalse)
	m.ready = m.serving && !m.updating()
	if m.ready {
		m.readySince = ready.LastTransitionTime.Time
		availableAt := m.readySince.Add(p.limits.minReady)
		m.available = (p.limits.minReady == 0 || !p.now.Before(availableAt)) &&
			(m.state() == v1alpha1.LifecycleStateNormal || m.state() == "")
		if p.limits.minReady > 0 {
			p.wakeAt(availableAt)
		}
	}
	return m
}

// groups splits the active pods. Extras are the youngest surge pods beyond replicas; any
// other surge pod has taken the place of a lost one and stays, unless claims wait for that place.
func (p *planner) groups() (specified, core, extras []*member) {
	core = make([]*member, 0, len(p.active))
	for _, m := range p.active {
		switch {
		case m.leaving:
		case m.specified:
			specified = append(specified, m)
		case m.Annotations[v1alpha1.SurgeAnnotation] != "":
			extras = append(extras, m)
		default:
			core = append(core, m)
		}
	}
	slices.SortFunc(extras, youngerFirst)
	count := min(len(extras), max(len(core)+p.vacancies(len(core))+len(extras)-p.limits.replicas, 0))
	core, extras = append(core, extras[count:]...), extras[:count]
	for _, m := range core {
		m.extra = false
	}
	for _, m := range extras {
		m.extra = true
	}
	return specified, core, extras
}

// vacancies counts the missing pods whose claims are kept for their replacements.
func (p *planner) vacancies(core int) int {
	return min(p.claims.kept(), max(p.limits.replicas-core, 0))
}

func count(members []*member, matches func(*member) bool) (n int) {
	for _, m := range members {
		if matches(m) {
			n++
		}
	}
	return n
}

func filter(members []*member, keep func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !keep(m) })
}

func isOld(m *member) bool         { return !m.updated }
func isUpdated(m *member) bool     { return m.updated }
func isUnavailable(m *member) bool { return !m.available }
