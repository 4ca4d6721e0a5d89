package plan

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestASpecBeyondTheLimitsIsRefusedAndStillScales(t *testing.T) {
	const entries = 20_000
	for field, enlarge := range map[string]func(*v1alpha1.CloneSetSpec){
		"updateStrategy.scatterStrategy": func(spec *v1alpha1.CloneSetSpec) {
			spec.UpdateStrategy.ScatterStrategy = make([]v1alpha1.UpdateScatterTerm, entries)
		},
		"updateStrategy.priorityStrategy.orderPriority": func(spec *v1alpha1.CloneSetSpec) {
			terms := make([]v1alpha1.UpdatePriorityOrderTerm, entries)
			spec.UpdateStrategy.PriorityStrategy = &v1alpha1.UpdatePriorityStrategy{OrderPriority: terms}
		},
		"updateStrategy.priorityStrategy.weightPriority[*].matchSelector": func(spec *v1alpha1.CloneSetSpec) {
			selector := metav1.LabelSelector{MatchExpressions: make([]metav1.LabelSelectorRequirement, entries)}
			terms := []v1alpha1.UpdatePriorityWeightTerm{{MatchSelector: selector}}
			spec.UpdateStrategy.PriorityStrategy = &v1alpha1.UpdatePriorityStrategy{WeightPriority: terms}
		},
		"lifecycle.preDelete.finalizersHandler": func(spec *v1alpha1.CloneSetSpec) {
			hook := &v1alpha1.LifecycleHook{FinalizersHandler: make([]string, entries)}
			spec.Lifecycle = &v1alpha1.Lifecycle{PreDelete: hook}
		},
		"volumeClaimTemplates": func(spec *v1alpha1.CloneSetSpec) {
			spec.VolumeClaimTemplates = make([]corev1.PersistentVolumeClaim, entries)
		},
	} {
		t.Run(field, func(t *testing.T) {
			w := newWorld(cloneSet().Replicas(3), readyPods(2, oldRevision))
			enlarge(&w.Set.Spec)
			w.Update = nil
			w.Refusal = Validate(&w.Set.Spec)

			limit := mostTerms
			if field == "updateStrategy.priorityStrategy.weightPriority[*].matchSelector" {
				limit = mostPriorityMatches
			}
			expectEqual(t, w.Refusal, fmt.Sprintf("spec.%s has %d entries, and the limit is %d", field, entries, limit))
			plan := w.plan()
			expectEqual(t, plan.Actions, nil)
			expectEqual(t, len(plan.Creations), 1)
		})
	}
}
