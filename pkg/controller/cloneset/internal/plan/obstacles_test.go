package plan

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
)

func TestBrokenCanaryStaysInItsPreDeleteHookAfterARevert(t *testing.T) {
	w := newWorld("ReCreate P=2 U=1", "ooN")
	w.Set.Spec.Lifecycle = &v1alpha1.Lifecycle{PreDelete: &v1alpha1.LifecycleHook{LabelsHandler: map[string]string{"hook": "on"}}}
	canary := w.Pods[2]
	canary.Labels["hook"] = "on"
	w.Update = w.old
	for pass := range 4 {
		w.apply()
		if state := lifecycle.StateOf(canary); state != v1alpha1.LifecycleStatePreparingDelete {
			t.Fatalf("after pass %d the canary is %s", pass, state)
		}
		if actions := affected(w.plan(), verbMaintain); len(actions) > 0 {
			t.Fatalf("after pass %d the plan writes to %v", pass, actions)
		}
	}
}

func TestAbandonedUpdateStopsAnInPlaceOnlyRolloutUntilTheTemplateChanges(t *testing.T) {
	w := newWorld("InPlaceOnly U=2", "ooo")
	w.Pods[0].Annotations[v1alpha1.AbandonedUpdateAnnotation] = w.new.Name + ": the resize is infeasible"
	plan := w.plan()
	expectEqual(t, len(plan.Actions), 0)
	expectEqual(t, strings.Contains(plan.summary.blocked.Message, "the resize is infeasible"), true)

	w.Update = w.old
	w.apply()
	expectEqual(t, w.Pods[0].Annotations[v1alpha1.AbandonedUpdateAnnotation], "")
}

func TestEditsAreToldFromAdmission(t *testing.T) {
	for name, c := range map[string]struct {
		live, admitted string
		generation     int64
		edited         bool
	}{
		"another image":                          {live: "debug", admitted: "new", generation: 2, edited: true},
		"another image, with no dry run":         {live: "debug", generation: 2, edited: true},
		"another registry":                       {live: "mine/new", admitted: "mirror/new", generation: 2, edited: true},
		"only the revision label was set":        {live: "old", generation: 1, edited: true},
		"the mirror":                             {live: "mirror/new", admitted: "mirror/new", generation: 2},
		"a mirror, with no dry run":              {live: "mirror/new", generation: 2},
		"a webhook that has gone since":          {live: "mirror/f00d", admitted: "new", generation: 1},
		"a digest of a tag that has since moved": {live: "new@sha256:1", admitted: "new@sha256:2", generation: 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("InPlaceIfPossible", "n")
			w.Pods[0].Spec.Containers[0].Image, w.Pods[0].Generation = c.live, c.generation
			if c.admitted != "" {
				w.Admission.NewPods = map[string]*corev1.PodTemplateSpec{w.new.Name: template(c.admitted)}
			}
			plan := w.plan()
			expectEqual(t, plan.summary.status.UpdatedReadyReplicas == 0, c.edited)
			expectEqual(t, len(plan.Actions), 0)
		})
	}
}

func TestNextCanaryTakesThePlaceOfTheLastOne(t *testing.T) {
	w := newWorld("InPlaceIfPossible P=2 U=1", "noo")
	w.Update = w.addRevision("newer")
	expectEqual(t, affected(w.plan(), verbUpdateInPlace), []string{"01"})
}
