package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// pods are a set's pods, but for the terminating ones.
type pods struct {
	active   rollout.Pods
	finished []*corev1.Pod
	// strays have left the selector, or lost their instance ID.
	strays []*corev1.Pod

	// specified are the active pods that are to be deleted by name.
	specified sets.Set[*rollout.Pod]
	// leaving are those that a preDelete hook holds, or has just let go.
	leaving sets.Set[*rollout.Pod]
}

// classify resolves the spec, and works out the facts of each pod.
func classify(snapshot Snapshot, now time.Time) (*set, pods) {
	s := readSet(snapshot, now)
	var p pods
	active := make([]*corev1.Pod, 0, len(snapshot.Pods))
	for _, pod := range snapshot.Pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		switch {
		case s.hasLost(pod):
			p.strays = append(p.strays, pod)
		case podstate.Finished(pod):
			p.finished = append(p.finished, pod)
		default:
			active = append(active, pod)
		}
	}
	s.workload.Configuration = s.workload.SurveyConfiguration(rollout.ConfigInput{
		Namespace: s.Namespace,
		Template:  &s.Spec.Template,
		Stored:    s.Status.Configuration,
		Read:      snapshot.ReadConfig,
	}, active)
	p.active = s.workload.Classify(active)

	named := sets.New(s.Spec.ScaleStrategy.PodsToDelete...)
	p.specified = sets.New(p.active.Filter(func(pod *rollout.Pod) bool {
		return hasSpecifiedDeleteLabel(pod.Pod) || named.Has(pod.Name)
	})...)
	p.leaving = sets.New(p.active.Filter(inPreDeleteHook)...)

	// With no status to go by, only the pods can tell what a rollout comes from.
	if s.Status.CurrentRevision == "" {
		s.workload.Revisions.Stable = cmp.Or(s.commonestOld(p.active, snapshot.Update), snapshot.Update)
	}
	return &s, p
}

// hasLost reports whether a pod that the set controls is no longer one of its own.
func (s *set) hasLost(pod *corev1.Pod) bool {
	_, hasID := pod.Labels[v1alpha1.InstanceIDLabel]
	return !hasID || (s.selector != nil && !s.selector.Matches(labels.Set(pod.Labels)))
}

func hasSpecifiedDeleteLabel(pod *corev1.Pod) bool {
	_, found := pod.Labels[v1alpha1.SpecifiedDeleteLabel]
	return found
}

func inPreDeleteHook(pod *rollout.Pod) bool {
	return pod.State == v1alpha1.LifecycleStatePreparingDelete
}

func isSurgePod(pod *corev1.Pod) bool { return pod.Annotations[v1alpha1.SurgeAnnotation] != "" }

func instanceID(pod *corev1.Pod) string { return pod.Labels[v1alpha1.InstanceIDLabel] }

// withSpecified returns the pods with some more to be deleted.
func (p pods) withSpecified(more rollout.Pods) pods {
	p.specified = p.specified.Union(sets.New(more...))
	return p
}

// withStaying returns the pods with some that are not leaving after all.
func (p pods) withStaying(staying rollout.Pods) pods {
	p.leaving = p.leaving.Difference(sets.New(staying...))
	return p
}

// stays reports whether nobody has asked for an active pod's deletion, or begun it.
func (p pods) stays(pod *rollout.Pod) bool { return !p.leaving.Has(pod) && !p.specified.Has(pod) }

func releaseStrays(b *rollout.Builder, strays []*corev1.Pod) {
	for _, pod := range strays {
		b.Do(Release{Pod: pod})
	}
}

// groups are the active pods that are not leaving.
type groups struct {
	specified rollout.Pods
	// core are the pods that count toward replicas.
	core rollout.Pods
	// extras stand in during an in-place rollout.
	extras rollout.Pods
}

// groupPods takes the youngest surge pods beyond replicas for extras. Any other surge pod
// has taken the place of a lost one and stays, unless claims wait for that place.
func groupPods(set *set, pods pods, claims *claims) groups {
	g := groups{core: make(rollout.Pods, 0, len(pods.active))}
	var surgePods rollout.Pods
	for _, pod := range pods.active {
		if pods.leaving.Has(pod) {
			continue
		}
		switch {
		case pods.specified.Has(pod):
			g.specified = append(g.specified, pod)
		case isSurgePod(pod.Pod):
			surgePods = append(surgePods, pod)
		default:
			g.core = append(g.core, pod)
		}
	}
	slices.SortFunc(surgePods, func(a, b *rollout.Pod) int { return rollout.YoungerFirst(a.Pod, b.Pod) })

	placesTaken := len(g.core) + claims.vacancies(len(g.core))
	beyondReplicas := max(placesTaken+len(surgePods)-set.limits.Replicas, 0)
	extras := min(len(surgePods), beyondReplicas)
	g.extras = surgePods[:extras]
	g.core = append(g.core, surgePods[extras:]...)
	return g
}
