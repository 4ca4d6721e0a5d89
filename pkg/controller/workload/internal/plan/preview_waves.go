package plan

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/forecast"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/controller/internal/steps"
)

// forecastWorkload is a workload as a forecast.Kind. It also stands in for the workload's own controller, as far as
// that scales.
type forecastWorkload struct {
	Snapshot
	now time.Time
}

func newForecastWorkload(s Snapshot, now time.Time) forecastWorkload {
	s.Workload = s.Workload.edited(func(w Workload) { w.GetAnnotations()[v1alpha1.PullFirstAnnotation] = "false" })
	s.Workload.minReadySeconds = 0
	s.Diffs = rollout.Diffs{}
	return forecastWorkload{Snapshot: s, now: now}
}

func (w forecastWorkload) Next(
	pods []*corev1.Pod, newID func() string,
) (actions []rollout.Action, created []*corev1.Pod) {
	w.Pods = pods
	plan := Make(w.Snapshot, w.now)
	f := plan.summary.facts
	for _, pod := range surplusPods(f) {
		actions = append(actions, rollout.Delete{Pod: pod.Pod})
	}
	for _, name := range missingPods(f, newID) {
		created = append(created, supposedPod(f, name))
	}
	if len(actions)+len(created) > 0 || !w.Workload.optsIn() {
		return actions, created
	}
	return plan.Actions, nil
}

func (w forecastWorkload) At(stage steps.Snapshot) forecast.Kind {
	w.Steps = stage
	return w
}

func (forecastWorkload) Settle(*corev1.Pod) (waited bool) { return false }

// surplusPods returns those that the workload's controller deletes. A ReplicaSet's weighs more than readiness and age,
// so it may choose others. Which pods a DaemonSet gives up depends on the nodes, and is not known.
func surplusPods(f *facts) rollout.Pods {
	switch kind := f.Workload.kind.(type) {
	case statefulSet:
		return slices.SortedFunc(slices.Values(f.active.Filter(kind.drops)), byOrdinal)
	case deployment:
		return slices.SortedFunc(slices.Values(f.active), leastMissedFirst)[:max(len(f.active)-f.desired, 0)]
	default:
		return nil
	}
}

func leastMissedFirst(a, b *rollout.Pod) int {
	if order := rollout.TrueFirst(!a.IsReady(), !b.IsReady()); order != 0 {
		return order
	}
	return rollout.YoungerFirst(a.Pod, b.Pod)
}

// missingPods names those that the workload's controller creates now.
func missingPods(f *facts, newID func() string) (names []string) {
	if set, isStatefulSet := f.Workload.kind.(statefulSet); isStatefulSet {
		return set.missingPods(f.staying)
	}
	for range f.desired - len(f.active) {
		names = append(names, newID())
	}
	return names
}

func (s statefulSet) missingPods(pods rollout.Pods) (names []string) {
	oneByOne := s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	present := sets.New[int]()
	unavailable := sets.New[int]()
	for _, pod := range pods {
		present.Insert(ordinalOf(pod))
		if pod.IsUnavailable() {
			unavailable.Insert(ordinalOf(pod))
		}
	}
	for i := range int(ptr.Deref(s.Spec.Replicas, 1)) {
		ordinal := s.firstOrdinal() + i
		if !present.Has(ordinal) {
			names = append(names, fmt.Sprint(s.Name, "-", ordinal))
		}
		if oneByOne && (len(names) > 0 || unavailable.Has(ordinal)) {
			break
		}
	}
	return names
}

func (s statefulSet) drops(pod *rollout.Pod) bool { return !s.keeps(pod) }

func (s statefulSet) firstOrdinal() int {
	return int(ptr.Deref(s.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
}

// partition is how many pods the set's own rolling update leaves as they are.
func (s statefulSet) partition() int {
	rolling := ptr.Deref(s.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	return int(ptr.Deref(rolling.Partition, 0))
}

// supposedPod returns a pod that the workload's controller has just made.
//
// A held Deployment's starts with the old template, and is updated in its turn. It copies a pod that runs that
// template, since its route depends on what admission adds and on its node.
func supposedPod(f *facts, name string) *corev1.Pod {
	pod, _ := f.TrialPod(f.workload.Revisions.Template, f.now)
	if f.Workload.Kind == apiobject.Deployment && len(f.replicaSets) == 1 {
		model := f.staying.FirstByName(func(pod *rollout.Pod) bool { return pod.Revision == f.replicaSets[0].revision })
		if model != nil {
			pod = model.DeepCopy()
		}
	}
	pod.Name = name
	pod.Status = corev1.PodStatus{Conditions: []corev1.PodCondition{{
		Type:   corev1.PodReady,
		Status: corev1.ConditionFalse,
	}}}
	return pod
}
