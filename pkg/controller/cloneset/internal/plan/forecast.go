package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/forecast"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// Forecast returns the first waves of a whole rollout, and says whether there are more than most.
func Forecast(s Snapshot, now time.Time, most int) (waves []forecast.Wave, truncated bool) {
	s.Set = s.Set.DeepCopy()
	s.Set.Spec.MinReadySeconds = 0
	s.Set.Spec.Lifecycle = nil
	metav1.SetMetaDataAnnotation(&s.Set.ObjectMeta, v1alpha1.PullFirstAnnotation, "false")
	return forecast.Waves(forecastSet{snapshot: s, now: now}, s.Pods, now, most)
}

// forecastSet is a CloneSet as a forecast.Kind.
type forecastSet struct {
	snapshot Snapshot
	now      time.Time
}

func (f forecastSet) Next(pods []*corev1.Pod, newID func() string) (actions []rollout.Action, created []*corev1.Pod) {
	f.snapshot.Pods = pods
	plan := Make(f.snapshot, f.now)
	for _, creation := range plan.Creations {
		created = append(created, creation.Pod(f.snapshot.Set, newID(), f.now))
	}
	return plan.Actions, created
}

func (forecastSet) RevisionLabels(name string) map[string]string {
	return inplace.DefaultRevisionLabels(name)
}

func (f forecastSet) Settle(pod *corev1.Pod) (waited bool) {
	waited = lifecycle.StateOf(pod) != v1alpha1.LifecycleStateNormal
	pod.Labels[v1alpha1.LifecycleStateLabel] = string(v1alpha1.LifecycleStateNormal)
	for _, gate := range readinessGates {
		podstate.ReplaceCondition(pod, corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue}, f.now)
	}
	return waited
}
