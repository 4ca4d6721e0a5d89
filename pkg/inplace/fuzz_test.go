package inplace

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// How far the update has come when its records are overwritten.
const (
	stageIdle byte = iota
	stageApplied
	stageDraining
	stageCount
)

func addRecordSeeds(f *testing.F) {
	const (
		parkedState = `{"revision":"set-b","updateTimestamp":"2030-01-01T00:00:00Z","updateImages":true,"parked":true}`
		parkedImage = `{"revision":"set-b","containerImages":{"app":"b"},"graceSeconds":5,
			"drainTimestamp":"2030-01-01T00:00:01.150000Z"}`
		stateOfMissingContainers = `{"revision":"set-b",
			"lastContainerStatuses":{"app":{"containerID":"first","stop":true},"gone":{}},
			"nextContainerImages":{"gone":"z"},"preCheckBeforeNext":{"containersRequiredReady":["gone"]},
			"nextContainerRefMetadata":{"app":{"labels":{"a":"b"}}},"nextContainerStops":["gone"]}`
		graceOfAnotherChange = `{"revision":"set-b","containerImages":{"app":"z"},
			"containerResources":{"gone":{},"app":{"requests":{"cpu":"1"}}},"metaDataPatch":"e30="}`
		graceWithHugeExponent = `{"revision":"set-b","containerImages":{"app":"b"},
			"containerResources":{"app":{"Requests":{"cpu":1e-999999999}}}}`
		graceWithPodResources = `{"revision":"set-b","containerImages":{"app":"b"},
			"podResources":{"limits":{"cpu":"1"}}}`
		graceWithHugePodResources = `{"revision":"set-b","containerImages":{"app":"b"},
			"podResources":{"limits":{"cpu":1e-999999999}}}`
	)
	for stage := range stageCount {
		f.Add(parkedState, parkedImage, stage)
		f.Add("{", "null", stage)
		f.Add(stateOfMissingContainers, "", stage)
		f.Add(parkedState, graceOfAnotherChange, stage)
		f.Add(parkedState, graceWithHugeExponent, stage)
		f.Add(parkedState, graceWithPodResources, stage)
		f.Add(parkedState, graceWithHugePodResources, stage)
	}
}

// Whatever the records say, the pod gets no image but the target's, and none while it is Ready.
func FuzzRecords(f *testing.F) {
	addRecordSeeds(f)
	f.Fuzz(func(t *testing.T, state, grace string, stage byte) {
		r := newRig(t)
		r.aim("b", noGrace)
		switch stage % stageCount {
		case stageApplied:
			r.start("b", noGrace)
		case stageDraining:
			r.start("b", time.Second)
		}
		r.change(func(pod *corev1.Pod) {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, stateKey, state)
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, graceKey, grace)
		})

		for range 4 {
			before := r.image()
			// The daemon reads the same records, and must not panic on them.
			ContainersToStop(r.pod)
			_, _ = r.Advance(t.Context(), r.pod, r.target) // an error concerns this pod alone
			allowed := r.image() == "b" && !podstate.Is(r.pod, corev1.PodReady, corev1.ConditionTrue)
			if r.image() != before && !allowed {
				t.Fatalf("the image went from %s to %s with %v", before, r.image(), r.pod.Status.Conditions)
			}
			r.clock.Step(time.Minute)
			r.report("instance of "+r.image(), r.image())
		}
	})
}
