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
	"github.com/berth-project/berth/pkg/controller/internal/steps"
	"github.com/berth-project/berth/pkg/inplace"
)

// Forecast works out a whole rollout, up to most waves.
func Forecast(s Snapshot, now time.Time, most int) *forecast.Rollout {
	canary := Make(s, now).Canary
	outlook := &forecast.Rollout{Pods: Report(s, now), Canary: canary.Status()}
	s.Set = s.Set.DeepCopy()
	s.Set.Spec.MinReadySeconds = 0
	s.Set.Spec.Lifecycle = nil
	metav1.SetMetaDataAnnotation(&s.Set.ObjectMeta, v1alpha1.PullFirstAnnotation, "false")
	outlook.Waves, outlook.Truncated = forecast.Waves(forecastSet{snapshot: s, now: now}, canary, s.Pods, now, most)
	return outlook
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

func (f forecastSet) At(stage steps.Snapshot) forecast.Kind {
	f.snapshot.Steps = stage
	return f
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
