package rollout_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

func memoryLimit(limit string) *corev1.ResourceRequirements {
	return &corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")},
		Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)},
	}
}

// newPodLevelWorld has one pod. The revisions and that pod have these pod-level memory limits, and admission changes
// nothing.
func newPodLevelWorld(old, live, wanted string) *world {
	w := newWorld(1, available)
	w.old.Template.Spec.Resources = memoryLimit(old)
	w.new.Template.Spec.Resources = memoryLimit(wanted)
	w.objects[0].Spec.Resources = memoryLimit(live)
	w.workload.Inquiry = rollout.NewInquiry(rollout.Admission{
		NewPods: map[string]*corev1.PodTemplateSpec{w.old.Name: w.old.Template, w.new.Name: w.new.Template},
	})
	return w
}

func TestUpdateEndsWithANewPodsPodLevelResources(t *testing.T) {
	cases := map[string]struct{ old, live, wanted, wantChange string }{
		"only the image changes":           {old: "2Gi", live: "2Gi", wanted: "2Gi", wantChange: "0"},
		"the template changes":             {old: "2Gi", live: "2Gi", wanted: "3Gi", wantChange: "3Gi"},
		"someone else has resized the pod": {old: "2Gi", live: "4Gi", wanted: "2Gi", wantChange: "2Gi"},
		"a value that the pod has already overrules a parked one": {
			old: "2Gi", live: "3Gi", wanted: "3Gi", wantChange: "3Gi",
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			b := newPodLevelWorld(c.old, c.live, c.wanted).plan(ordinalKind{})
			change := b.Actions()[0].(rollout.StartUpdate).Target.Change
			expectEqual(t, change.PodResources.Limits.Memory().String(), c.wantChange)
		})
	}
}

func TestPodLevelResizeThatDrainsIsTriedForEachPod(t *testing.T) {
	w := newPodLevelWorld("2Gi", "2Gi", "3Gi")
	w.plan(ordinalKind{})
	subject := rollout.PodSubject(w.objects[0], w.new.Name)
	isThePodsOwn := func(trial rollout.Trial) bool { return trial.Subject == subject }
	if trials := w.workload.Inquiry.Questions().Trials; !slices.ContainsFunc(trials, isThePodsOwn) {
		t.Errorf("the trials are %+v", trials)
	}
}
