package rollout

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podconfig"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// Health is how far a pod can be relied on. Each level includes the ones below it.
type Health int

const (
	// Down is a pod that gets no traffic, or soon will not.
	Down Health = iota
	// Serving is a Ready pod whose gates are open, although it may be in mid-update.
	Serving
	// Ready is a serving pod with no update under way.
	Ready
	// Available is a pod that has been ready for minReadySeconds, and that no hook holds.
	Available
)

// Pod is an active pod with the facts that decisions rest on. It does not change once it is classified.
type Pod struct {
	*corev1.Pod
	// Revision is nil if the one that its label names is missing.
	Revision *revision.Revision
	Health   Health
	Progress inplace.Progress
	// State is empty for a kind that has no hooks.
	State v1alpha1.LifecycleState
	// Edit says how a pod of the template's revision differs from it; empty if it does not.
	Edit string
	// StaleBy is an object whose present content some container may lack; zero if there is none.
	StaleBy podconfig.Object
	// Owed is nil unless a restart is yet to be started, whatever the revision.
	Owed *OwedRestart

	// stuckWith is an object whose present content no restart would give the pod.
	stuckWith        podconfig.Object
	newConfiguration newConfiguration
	record           configurationRecord
	// readySince is zero below Ready.
	readySince time.Time
	startRank  int
	// index is its place among the classified pods, under which a Rollout caches its route.
	index int
}

// IsReady reports whether the pod is Ready or better.
func (p *Pod) IsReady() bool { return p.Health >= Ready }

// IsUnavailable reports whether the pod is less than Available.
func (p *Pod) IsUnavailable() bool { return p.Health < Available }

// Updating reports whether an in-place update is under way.
func (p *Pod) Updating() bool { return p.Progress.Phase != inplace.PhaseIdle }

// charged reports whether an earlier plan took the pod from the budget, though it may still serve.
func (p *Pod) charged() bool {
	return p.Updating() || p.State == v1alpha1.LifecycleStatePreparingUpdate
}

// RevisionName also answers for a pod whose revision is missing.
func (p *Pod) RevisionName() string {
	if p.Revision != nil {
		return p.Revision.Name
	}
	return RevisionLabel(p.Pod)
}

// RevisionLabel returns the name or the hash of the revision that the pod's labels name, or "".
func RevisionLabel(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[berthv1alpha1.RevisionLabel], pod.Labels[appsv1.ControllerRevisionHashLabelKey])
}

// Pods is a list of pods. Its methods do not change it.
type Pods []*Pod

// Filter returns the pods that match, in a new list.
func (pods Pods) Filter(matches func(*Pod) bool) Pods {
	// Most of a plan's filters match no pod, and so need no list.
	first := slices.IndexFunc(pods, matches)
	if first < 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pods[first:]), func(pod *Pod) bool { return !matches(pod) })
}

// Count counts the pods that match.
func (pods Pods) Count(matches func(*Pod) bool) int {
	count := 0
	for _, pod := range pods {
		if matches(pod) {
			count++
		}
	}
	return count
}

// Any reports whether some pod matches.
func (pods Pods) Any(matches func(*Pod) bool) bool { return slices.ContainsFunc(pods, matches) }

// FirstByName returns the matching pod with the least name, or nil.
func (pods Pods) FirstByName(matches func(*Pod) bool) *Pod {
	var first *Pod
	for _, pod := range pods {
		if matches(pod) && (first == nil || pod.Name < first.Name) {
			first = pod
		}
	}
	return first
}

// ByName orders pods by their names.
func ByName(a, b *Pod) int { return cmp.Compare(a.Name, b.Name) }

// Classify works out the facts of a workload's active pods. One call must have them all.
func (w Workload) Classify(active []*corev1.Pod) Pods {
	pods := make(Pods, len(active))
	for i, object := range active {
		pods[i] = w.classify(object, i)
	}
	return pods
}

func (w *Workload) classify(object *corev1.Pod, index int) *Pod {
	pod := &Pod{
		Pod:       object,
		Revision:  w.revisionOf(object),
		State:     v1alpha1.LifecycleState(object.Labels[v1alpha1.LifecycleStateLabel]),
		startRank: startRank(object),
		index:     index,
	}
	pod.Progress = w.Policy.Inspect(object, w.ownTarget(pod), w.Now)
	if pod.Progress.Phase == inplace.PhaseDraining {
		pod.Progress = w.Policy.Inspect(object, w.resumeTarget(pod), w.Now)
		// Should its annotations be lost, only a dry run can tell which images the pod is to get.
		w.Inquiry.restOn(pod.Revision)
		w.Inquiry.insist()
	}
	if pod.Revision != nil && pod.Revision == w.Revisions.Template {
		pod.Edit = w.editOf(pod)
	}
	w.findOwed(pod)
	pod.Health, pod.readySince = w.healthOf(pod)
	return pod
}

func (w *Workload) revisionOf(pod *corev1.Pod) *revision.Revision {
	if w.RevisionOf != nil {
		return w.RevisionOf(pod)
	}
	return w.Revisions.History.Named(RevisionLabel(pod))
}

func (w *Workload) healthOf(pod *Pod) (health Health, readySince time.Time) {
	ready := podstate.Condition(pod.Pod, corev1.PodReady)
	if ready == nil || ready.Status != corev1.ConditionTrue || pod.Status.Phase != corev1.PodRunning {
		return Down, time.Time{}
	}
	if hasClosedGate(pod.Pod) {
		return Down, time.Time{}
	}
	if pod.Updating() {
		return Serving, time.Time{}
	}

	readySince = ready.LastTransitionTime.Time
	proven := w.Limits.MinReady == 0 || !w.Now.Before(readySince.Add(w.Limits.MinReady))
	outsideHooks := pod.State == v1alpha1.LifecycleStateNormal || pod.State == ""
	if proven && outsideHooks {
		return Available, readySince
	}
	return Ready, readySince
}

// hasClosedGate sees a drain before the kubelet has passed it on to the Ready condition.
func hasClosedGate(pod *corev1.Pod) bool {
	return podstate.Is(pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionFalse) ||
		podstate.Is(pod, v1alpha1.KruisePodReady, corev1.ConditionFalse)
}
