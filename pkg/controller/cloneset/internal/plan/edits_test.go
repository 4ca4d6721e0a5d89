package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// The template's image is "new". A pod's generation is above 1 if its spec has changed since its creation.
func TestEditsAreToldFromAdmission(t *testing.T) {
	for name, c := range map[string]struct {
		// admitted is what a dry run gave a new pod; empty if there was none.
		live, admitted string
		generation     int64
		wantEdited     bool
	}{
		"another image":                   {live: "debug", admitted: "new", generation: 2, wantEdited: true},
		"another image, with no dry run":  {live: "debug", generation: 2, wantEdited: true},
		"another registry":                {live: "mine/new", admitted: "mirror/new", generation: 2, wantEdited: true},
		"only the revision label was set": {live: "old", generation: 1, wantEdited: true},

		"the mirror":                             {live: "mirror/new", admitted: "mirror/new", generation: 2},
		"a mirror, with no dry run":              {live: "mirror/new", generation: 2},
		"a webhook that has gone since":          {live: "mirror/f00d", admitted: "new", generation: 1},
		"a digest of a tag that has since moved": {live: "new@sha256:1", admitted: "new@sha256:2", generation: 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(cloneSet().InPlace(), readyPods(1, newRevision))
			w.Pods[0].Spec.Containers[0].Image = c.live
			w.Pods[0].Generation = c.generation
			if c.admitted != "" {
				w.Admission.NewPods = map[string]*corev1.PodTemplateSpec{newRevision: templateWithImage(c.admitted)}
			}
			edited := w.status().UpdatedReadyReplicas == 0
			expectEqual(t, edited, c.wantEdited)
			expectEqual(t, w.plan().Actions, nil)
		})
	}
}

func TestAPodEditedByHandDoesNotCountAsUpdated(t *testing.T) {
	w := newWorld(cloneSet(), readyPods(2, newRevision))
	w.Pods[0].Spec.Containers[0].Image = "other"
	w.Admission.NewPods = map[string]*corev1.PodTemplateSpec{newRevision: w.new.Template}
	expectEqual(t, w.storeStatusAfter(0), "Failed PodEdited")
	expectEqual(t, w.Set.Status.UpdatedReplicas, 1)
	expectEqual(t, w.Set.Status.UpdatedReadyReplicas, 1)
	expectEqual(t, w.Set.Status.UpdatedAvailableReplicas, 1)
}
