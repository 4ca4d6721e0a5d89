package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// pendingPod is scheduled, and none of its containers has started.
func pendingPod() podsBuilder { return unreadyPods(1, newRevision).Phase(corev1.PodPending) }

func TestLostClaimReplacesOnlyAPodThatNeverRan(t *testing.T) {
	crashed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	for name, c := range map[string]struct {
		initContainer corev1.ContainerStatus
		want          actions
	}{
		"nothing has started":           {want: actions{"web-01": "delete"}},
		"an init container runs":        {initContainer: corev1.ContainerStatus{ContainerID: "a"}},
		"an init container has crashed": {initContainer: corev1.ContainerStatus{LastTerminationState: crashed}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(cloneSet().ClaimTemplate("data", "1Gi"), pendingPod())
			w.Pods[0].Status.InitContainerStatuses = []corev1.ContainerStatus{c.initContainer}
			w.Claims = nil
			w.GoneClaims = sets.New("data-web-01")
			expectEqual(t, actionsOf(w.plan()), c.want)
		})
	}
}
