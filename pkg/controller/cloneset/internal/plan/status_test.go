package plan

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

func describeCondition(c *v1alpha1.CloneSetCondition) string {
	return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
}

func TestCounts(t *testing.T) {
	// The two youngest pods have been ready for less than minReadySeconds.
	w := newWorld(
		cloneSet().Replicas(6).Partition(2).MinReadySeconds(2),
		readyPods(1, oldRevision).And(unreadyPods(1, oldRevision)).
			And(readyPods(1, newRevision), unreadyPods(1, newRevision), readyPods(2, newRevision)),
	)
	status := w.status()
	status.Conditions = nil
	status.LastProgressTime = nil
	expectEqual(t, status, v1alpha1.CloneSetStatus{
		Replicas:                 6,
		ReadyReplicas:            4,
		AvailableReplicas:        2,
		UpdatedReplicas:          4,
		UpdatedReadyReplicas:     3,
		UpdatedAvailableReplicas: 1,
		ExpectedUpdatedReplicas:  4,
		CurrentRevision:          oldRevision,
		UpdateRevision:           newRevision,
		LabelSelector:            "app=web",
	})
	expectEqual(t, w.plan().WakeAt, w.now.Add(time.Second))
}

func TestProgressingCondition(t *testing.T) {
	for name, c := range map[string]struct {
		set  setBuilder
		pods podsBuilder
		want string
	}{
		"all pods are updated": {
			set:  cloneSet(),
			pods: readyPods(2, newRevision),
			want: "True CloneSetAvailable: CloneSet is available",
		},
		"no pod is wanted": {
			set:  cloneSet().Replicas(0),
			pods: noPods,
			want: "True CloneSetAvailable: CloneSet is available",
		},
		"a pause holds nothing back": {
			set:  cloneSet().Paused(),
			pods: readyPods(2, newRevision),
			want: "True CloneSetAvailable: CloneSet is available",
		},
		"a pause holds an old pod": {
			set:  cloneSet().Paused(),
			pods: readyPods(1, oldRevision).And(readyPods(1, newRevision)),
			want: "True CloneSetPaused: CloneSet is paused",
		},
		"the partition is reached": {
			set:  cloneSet().Partition(1),
			pods: readyPods(1, oldRevision).And(readyPods(1, newRevision)),
			want: "True ProgressPartitionAvailable: CloneSet has been paused due to partition ready",
		},
		"the canary is not ready": {
			set:  cloneSet().Partition(1),
			pods: readyPods(1, oldRevision).And(unreadyPods(1, newRevision)),
			want: "True CloneSetUpdated: CloneSet is progressing",
		},
		"a pod is missing": {
			set:  cloneSet().Replicas(3),
			pods: readyPods(2, newRevision),
			want: "True CloneSetUpdated: CloneSet is progressing",
		},
		"a pod is missing, and none may be created": {
			set:  cloneSet().Replicas(3).ScaleMaxUnavailable(0),
			pods: readyPods(2, newRevision),
			want: "False ScaleUpLimited: scaleStrategy.maxUnavailable is 0, so no pod is created now",
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, describeCondition(newWorld(c.set, c.pods).progressing()), c.want)
		})
	}
}

func TestBackoffAfterAFailedPullIsNoCrashLoop(t *testing.T) {
	w := newWorld(cloneSet().MaxUnavailable(1), readyPods(1, oldRevision).And(unreadyPods(1, newRevision)))
	pod := w.pod("web-02")
	w.setCondition(pod, v1alpha1.InPlaceUpdateReady, false)
	keepWaiting(pod, "CrashLoopBackOff")
	// The last instance started before the update did.
	lastInstance := &corev1.ContainerStateTerminated{StartedAt: *w.ago(time.Second)}
	pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = lastInstance

	expectContains(t, w.progressing().Message, "waiting for pod web-02: container web has not started with image new")
}

func TestStatusStaysStillAndFailuresClear(t *testing.T) {
	w := newWorld(cloneSet().Replicas(3), readyPods(2, newRevision))
	w.storeFailuresAfter(0, rollout.Failures{Scale: rollout.Failure{Reason: "FailedCreate", Message: "quota"}})
	expectEqual(t, w.Set.Status.Condition(v1alpha1.CloneSetConditionFailedScale).Message, "quota")

	w.allWaves(t)
	w.storeStatusAfter(0)
	expectEqual(t, len(w.Set.Status.Conditions), 2) // Available and Progressing

	w.wait(time.Hour)
	expectEqual(t, w.status(), w.Set.Status)
	expectEqual(t, w.plan().WakeAt, time.Time{})
}

func TestFirstTemplateIsNotCurrentWhileItGivesNoPod(t *testing.T) {
	w := newWorld(cloneSet().Replicas(2), noPods)
	w.Set.Status.CurrentRevision = ""
	plan := w.plan()
	refused := rollout.Failures{Scale: rollout.Failure{Reason: "FailedCreate", Message: "refused"}}
	expectEqual(t, plan.Status(refused).CurrentRevision, "")
	expectEqual(t, plan.Status(rollout.Failures{}).CurrentRevision, newRevision)
}
