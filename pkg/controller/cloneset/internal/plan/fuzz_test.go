package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Whatever one pod's annotations say, the others are updated.
func FuzzPodAnnotations(f *testing.F) {
	keys := []string{
		v1alpha1.InPlaceUpdateStateAnnotation,
		v1alpha1.InPlaceUpdateGraceAnnotation,
		v1alpha1.LifecycleTimestampAnnotation,
		v1alpha1.SurgeAnnotation,
		v1alpha1.LaunchProgressAnnotation,
		v1alpha1.LaunchCompletedAnnotation,
		v1alpha1.FailedPredecessorsAnnotation,
		corev1.PodDeletionCost,
	}
	for _, text := range []string{
		"",
		"{",
		"null",
		"-9223372036854775808",
		"9999-12-31T23:59:59Z",
		`[{"userAgent":"Lifecycle","key":"preDeleteHook"}]`,
		`{"revision":"web-old","containerImages":{"web":"x"},"graceSeconds":2147483647}`,
	} {
		f.Add(text, true)
		f.Add(text, false)
	}
	f.Fuzz(func(t *testing.T, text string, failed bool) {
		w := newWorld(cloneSet().MaxUnavailable("100%").InPlace(), readyPods(3, oldRevision))
		bad := w.pod("web-01")
		for _, key := range keys {
			bad.Annotations[key] = text
		}
		podstate.Condition(bad, v1alpha1.KruisePodReady).Message = text
		if failed {
			bad.Status.Phase = corev1.PodFailed
		}
		w.apply()
		expectEqual(t, revisionOf(w.pod("web-02")), newRevision)
		expectEqual(t, revisionOf(w.pod("web-03")), newRevision)
	})
}
