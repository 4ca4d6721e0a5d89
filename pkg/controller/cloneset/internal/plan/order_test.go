package plan

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (w *world) label(key string, values ...string) *world {
	for i, value := range values {
		if value != "" {
			w.Pods[i].Labels[key] = value
		}
	}
	return w
}

func TestPriority(t *testing.T) {
	weight := func(weight int32, key string) v1alpha1.UpdatePriorityWeightTerm {
		return v1alpha1.UpdatePriorityWeightTerm{Weight: weight, MatchSelector: metav1.LabelSelector{MatchLabels: map[string]string{key: "y"}}}
	}
	w := newWorld("U=4"+inPlace, "oooo").label("a", "y", "y").label("b", "", "y", "y")
	w.Set.Spec.UpdateStrategy.PriorityStrategy = &v1alpha1.UpdatePriorityStrategy{WeightPriority: []v1alpha1.UpdatePriorityWeightTerm{weight(50, "a"), weight(30, "b")}}
	expectEqual(t, affected(w.plan(), verbUpdateInPlace), []string{"02", "01", "03", "04"})

	w = newWorld("U=5"+inPlace, "ooooo").label("a", "z-9", "z-10", "none").label("b", "", "", "", "99")
	w.Set.Spec.UpdateStrategy.PriorityStrategy = &v1alpha1.UpdatePriorityStrategy{OrderPriority: []v1alpha1.UpdatePriorityOrderTerm{{OrderedKey: "a"}, {OrderedKey: "b"}}}
	expectEqual(t, affected(w.plan(), verbUpdateInPlace), []string{"02", "01", "03", "04", "05"})
	// No pod overtakes one that waits for its image.
	expectEqual(t, affected(w.withDaemons("pssss").plan(), verbUpdateInPlace), []string{"02"})
}

func TestScatterHoldsItsPatternAcrossPasses(t *testing.T) {
	for _, budget := range []string{"U=9", "U=1", "U=3"} {
		w := newWorld(budget+inPlace, "ooooooooo").label("k", "v", "v", "v")
		w.Set.Spec.UpdateStrategy.ScatterStrategy = []v1alpha1.UpdateScatterTerm{{Key: "k", Value: "v"}}
		pattern := ""
		for range 9 {
			for _, name := range affected(w.plan(), verbUpdateInPlace) {
				pattern += map[bool]string{true: "M", false: "u"}[name <= "03"]
			}
			w.apply()
			for _, pod := range w.Pods {
				w.setCondition(pod, corev1.PodReady, true)
			}
		}
		expectEqual(t, pattern, "MuuuMuuuM")
	}
}

func TestDeletionCostComesBeforeAge(t *testing.T) {
	w := newWorld("R=1", "nnnn")
	for i, cost := range []string{"-1", "not a number", "2147483648", "5"} {
		w.Pods[i].Annotations[corev1.PodDeletionCost] = cost
	}
	expectEqual(t, affected(w.plan(), verbDelete), []string{"01", "03", "02"})
}

func TestScaleInTakesTheLeastStartedFirst(t *testing.T) {
	w := newWorld("R=0", "nnnn")
	for i, phase := range []corev1.PodPhase{corev1.PodPending, corev1.PodUnknown, corev1.PodPending, corev1.PodRunning} {
		w.Pods[i].Status.Phase = phase
		w.setCondition(w.Pods[i], corev1.PodReady, false)
	}
	w.Pods[0].Spec.NodeName = ""
	expectEqual(t, affected(w.plan(), verbDelete), []string{"01", "03", "02", "04"})
}

func TestScaleInEvensOutZones(t *testing.T) {
	w := newWorld("R=3", "nnnnn")
	w.Set.Spec.Template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: "zone"}}
	w.NodeLabels = func(node string) map[string]string {
		return map[string]string{"zone": map[string]string{"04": "b", "05": "c"}[node[len(node)-2:]] + "-zone"}
	}
	expectEqual(t, slices.Sorted(slices.Values(affected(w.plan(), verbDelete))), []string{"02", "03"})
}
