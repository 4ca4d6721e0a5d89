package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (w *world) status() v1alpha1.CloneSetStatus {
	plan := w.plan()
	return plan.Status(Failures{})
}

func (w *world) progressing() string {
	status := w.status()
	c := status.Condition(v1alpha1.CloneSetConditionProgressing)
	return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
}

func TestCounts(t *testing.T) {
	w := newWorld("R=6 P=2 minReady=2", "oOnNnn")
	status := w.status()
	status.Conditions, status.LastProgressTime = nil, nil
	expectEqual(t, status, v1alpha1.CloneSetStatus{
		Replicas: 6, ReadyReplicas: 4, AvailableReplicas: 2,
		UpdatedReplicas: 4, UpdatedReadyReplicas: 3, UpdatedAvailableReplicas: 1, ExpectedUpdatedReplicas: 4,
		CurrentRevision: "web-old", UpdateRevision: "web-new", LabelSelector: "app=web",
	})
	expectEqual(t, w.plan().WakeAt, w.now.Add(time.Second))
}

func TestProgressing(t *testing.T) {
	for _, c := range [][3]string{
		{"", "nn", "True CloneSetAvailable: CloneSet is available"},
		{"R=0", "", "True CloneSetAvailable: CloneSet is available"},
		{"paused", "nn", "True CloneSetAvailable: CloneSet is available"},
		{"paused", "on", "True CloneSetPaused: CloneSet is paused"},
		{"P=1", "on", "True ProgressPartitionAvailable: CloneSet has been paused due to partition ready"},
		{"P=1", "oN", "True CloneSetUpdated: CloneSet is progressing"},
		{"R=3", "nn", "True CloneSetUpdated: CloneSet is progressing"},
		{"R=3 L=0", "nn", "False ScaleUpLimited: scaleStrategy.maxUnavailable is 0, so no pod is created now"},
	} {
		expectEqual(t, newWorld(c[0], c[1]).progressing(), c[2])
	}
}

func TestBackoffAfterAFailedPullIsNoCrashLoop(t *testing.T) {
	w := newWorld("U=1", "oN")
	w.setCondition(w.Pods[1], v1alpha1.InPlaceUpdateReady, false)
	w.Pods[1].Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:                 "web",
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: w.Pods[0].CreationTimestamp}},
	}}
	if got := w.progressing(); !strings.Contains(got, "waiting for pod web-02: container web has not started with image new") {
		t.Error(got)
	}
}

func TestStatusStaysStillAndFailuresClear(t *testing.T) {
	w := newWorld("R=3", "nn")
	plan := w.plan()
	w.Set.Status = plan.Status(Failures{Scale: Failure{"FailedCreate", "quota"}})
	expectEqual(t, w.Set.Status.Condition(v1alpha1.CloneSetConditionFailedScale).Message, "quota")

	w.waves(t)
	w.Set.Status = w.status()
	expectEqual(t, len(w.Set.Status.Conditions), 2)
	w.now = w.now.Add(time.Hour)
	expectEqual(t, w.status(), w.Set.Status)
	expectEqual(t, w.plan().WakeAt, time.Time{})
}

func TestFirstTemplateIsNotCurrentWhileItGivesNoPod(t *testing.T) {
	w := newWorld("R=2", "")
	w.Set.Status.CurrentRevision = ""
	plan := w.plan()
	expectEqual(t, plan.Status(Failures{Scale: Failure{"FailedCreate", "refused"}}).CurrentRevision, "")
	expectEqual(t, plan.Status(Failures{}).CurrentRevision, "web-new")
}
