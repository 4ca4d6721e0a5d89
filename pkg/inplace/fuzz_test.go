package inplace

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// Whatever the records say, the pod gets no image but the target's, and none while it is Ready.
func FuzzRecords(f *testing.F) {
	const (
		state = `{"revision":"set-b","updateTimestamp":"2030-01-01T00:00:00Z","updateImages":true,"parked":true}`
		grace = `{"revision":"set-b","containerImages":{"app":"b"},"graceSeconds":5,"drainTimestamp":"2030-01-01T00:00:01.150000Z"}`
	)
	for stage := range byte(3) {
		f.Add(state, grace, stage)
		f.Add("{", "null", stage)
		f.Add(`{"revision":"set-b","lastContainerStatuses":{"app":{"containerID":"x","stop":true},"gone":{}},"nextContainerImages":{"gone":"z"},
			"preCheckBeforeNext":{"containersRequiredReady":["gone"]},"nextContainerRefMetadata":{"app":{"labels":{"a":"b"}}},"nextContainerStops":["gone"]}`, "", stage)
		f.Add(state, `{"revision":"set-b","containerImages":{"app":"z"},"containerResources":{"gone":{},"app":{"requests":{"cpu":"1"}}},"metaDataPatch":"e30="}`, stage)
		f.Add(state, `{"revision":"set-b","containerImages":{"app":"b"},"containerResources":{"app":{"Requests":{"cpu":1e-999999999}}}}`, stage)
	}
	f.Fuzz(func(t *testing.T, state, grace string, stage byte) {
		r := newRig(t)
		if r.aim("b", 0); stage%3 > 0 {
			r.start("b", time.Duration(stage%3-1)*time.Second)
		}
		r.change(func(pod *corev1.Pod) {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, stateKey, state)
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, graceKey, grace)
		})
		for range 4 {
			before := r.image()
			ContainersToStop(r.pod)
			_, _ = r.Advance(t.Context(), r.pod, r.target) // an error concerns this pod alone
			if r.image() != before && (r.image() != "b" || podstate.Is(r.pod, corev1.PodReady, corev1.ConditionTrue)) {
				t.Fatalf("the image went from %s to %s with %v", before, r.image(), r.pod.Status.Conditions)
			}
			r.clock.Step(time.Minute)
			r.report("instance of "+r.image(), r.image())
		}
	})
}
