package promise

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// beginSteps releases v2, and stores a run whose first step is the given one.
func (s *story) beginSteps(first berthv1alpha1.RolloutStep) *berthv1alpha1.RolloutState {
	stable := s.updateRevision()
	s.annotate(berthv1alpha1.RolloutPolicyAnnotation, "careful")
	s.release("v2")
	state := &berthv1alpha1.RolloutState{ObjectMeta: s.owned("cloneset-web")}
	state.Status.Canary = &canary{
		Phase:          berthv1alpha1.CanaryUpdating,
		Run:            "run",
		Revision:       s.updateRevision(),
		StableRevision: stable,
		Steps:          []berthv1alpha1.RolloutStep{first, {Pods: intstr.FromInt32(2)}},
		Step:           1,
		StartReplicas:  3,
		WantedPods:     1,
	}
	s.store(state, byBerth)
	s.report(func(*v1alpha1.CloneSetStatus) {})
	return state
}

func (s *story) editSteps(state *berthv1alpha1.RolloutState, edit func(*canary)) *berthv1alpha1.RolloutState {
	state = state.DeepCopy()
	edit(state.Status.Canary)
	s.store(state, byBerth)
	return state
}

// reachFirstStep has one pod updated.
func (s *story) reachFirstStep(first berthv1alpha1.RolloutStep) *berthv1alpha1.RolloutState {
	first.Pods = intstr.FromInt32(1)
	state := s.beginSteps(first)
	s.update(0)
	return s.editSteps(state, func(run *canary) { run.ReachedAt = new(metav1.NewTime(s.now)) })
}

func nextStep(run *canary) { run.Step++ }

func TestSteps(t *testing.T) {
	expectVerdicts(t, map[string]plot{
		"more pods are updated than the step has": {Steps, func(s *story, planted bool) {
			pods := either(planted, intstr.FromInt32(1), intstr.FromString("50%"))
			s.beginSteps(berthv1alpha1.RolloutStep{Pods: pods})
			s.update(0)
			s.update(1)
		}},
		"a pod is updated after a failure": {Steps, func(s *story, planted bool) {
			state := s.beginSteps(berthv1alpha1.RolloutStep{Pods: intstr.FromInt32(1)})
			s.editSteps(state, func(run *canary) { run.Phase = either(planted, berthv1alpha1.CanaryFailed, run.Phase) })
			s.update(0)
		}},
		"a pause is cut short": {Steps, func(s *story, planted bool) {
			state := s.reachFirstStep(berthv1alpha1.RolloutStep{Pause: "1m"})
			s.wait(either(planted, 59*time.Second, time.Minute))
			s.editSteps(state, nextStep)
		}},
		"a manual step passes on a promotion of another run": {Steps, func(s *story, planted bool) {
			state := s.reachFirstStep(berthv1alpha1.RolloutStep{Manual: true})
			run := either(planted, "earlier", "run")
			state.Spec.Decision = &berthv1alpha1.Decision{Action: berthv1alpha1.Promote, Run: run, Step: 1}
			s.editSteps(state, nextStep)
		}},
		"a step passes with no data": {Steps, func(s *story, planted bool) {
			s.editSteps(s.reachFirstStep(berthv1alpha1.RolloutStep{}), func(run *canary) {
				result := either(planted, berthv1alpha1.MeasurementInconclusive, berthv1alpha1.MeasurementPassed)
				measured := []berthv1alpha1.Measurement{{At: metav1.NewTime(s.now), Result: result}}
				run.Checks = []berthv1alpha1.CheckStatus{{Name: "errors", Measurements: measured}}
				run.Step++
			})
		}},
		"a step is skipped": {Steps, func(s *story, planted bool) {
			s.editSteps(s.reachFirstStep(berthv1alpha1.RolloutStep{}), func(run *canary) {
				run.Step = either[int32](planted, 3, 2)
			})
		}},
	})
}
