package plan

import (
	"testing"
	"time"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// syncAfter lets time pass, then carries out a plan and stores its status. It returns Progressing's reason.
func (w *world) syncAfter(d time.Duration) string {
	w.wait(d)
	status := w.status()
	w.apply()
	w.Set.Status = status
	return status.Condition(v1alpha1.CloneSetConditionProgressing).Reason
}

func TestDeadlineRestartsOnProgressAndStandsWhileHeld(t *testing.T) {
	w := newWorld(
		cloneSet().MaxUnavailable(1).Partition(3).InPlace().ProgressDeadlineSeconds(60),
		readyPods(3, oldRevision),
	)

	// No time counts at the partition.
	expectEqual(t, w.syncAfter(0), "ProgressPartitionAvailable")
	expectEqual(t, w.syncAfter(time.Hour), "ProgressPartitionAvailable")

	// The clock starts with the first update.
	w.editSet(cloneSet().Partition(0))
	expectEqual(t, w.syncAfter(time.Hour), "CloneSetUpdated")
	expectEqual(t, w.syncAfter(0), "CloneSetUpdated")
	expectEqual(t, w.syncAfter(59*time.Second), "CloneSetUpdated")

	// It starts again when that pod gets ready.
	w.setReady(w.pod("web-03"), true)
	expectEqual(t, w.syncAfter(0), "CloneSetUpdated")
	expectEqual(t, w.syncAfter(0), "CloneSetUpdated")
	expectEqual(t, w.syncAfter(59*time.Second), "CloneSetUpdated")

	// No time counts during a pause, and the whole deadline runs after it.
	w.editSet(cloneSet().Paused())
	expectEqual(t, w.syncAfter(time.Hour), "CloneSetPaused")
	w.editSet(cloneSet().Resumed())
	expectEqual(t, w.syncAfter(time.Hour), "CloneSetUpdated")
	expectEqual(t, w.syncAfter(60*time.Second), "CloneSetUpdated")
	expectEqual(t, w.syncAfter(time.Second), "ProgressDeadlineExceeded")
	expectContains(t, w.progressing().Message,
		"CloneSet revision web-new has timed out progressing; waiting for pod web-02")
}

func TestPodThatFailsAtRestStartsNoClock(t *testing.T) {
	w := newWorld(cloneSet().ProgressDeadlineSeconds(60), readyPods(2, newRevision))
	w.syncAfter(0)
	w.setReady(w.Pods[0], false)
	expectEqual(t, w.syncAfter(0), "CloneSetUpdated")
	expectEqual(t, w.syncAfter(time.Hour), "PodStalled")
	expectEqual(t, w.Set.Status.LastProgressTime, nil)
}

func TestAutoRollbackReturnsAllPodsAndThenTriesTheNextTemplate(t *testing.T) {
	for name, set := range map[string]setBuilder{
		"in place, at a partition": cloneSet().MaxUnavailable(1).Partition(1).InPlace(),
		"by replacing":             cloneSet().MaxUnavailable(1).ReCreate(),
		"with a surge":             cloneSet().MaxUnavailable(0).MaxSurge(1).ReCreate(),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(set.ProgressDeadlineSeconds(60).AutoRollback(), readyPods(3, oldRevision))
			w.Set.Status.LastAvailableRevision = oldRevision
			for range 4 {
				w.syncAfter(0)
			}
			expectEqual(t, w.syncAfter(time.Hour), "RolledBack")

			w.allWaves(t)
			status := w.status()
			expectEqual(t, status.Replicas, 3)
			expectEqual(t, status.AvailableReplicas, 3)
			expectEqual(t, status.UpdatedReplicas, 0)
			expectEqual(t, status.UpdateRevision, newRevision)
			expectEqual(t, status.CurrentRevision, oldRevision)
			expectEqual(t, w.syncAfter(time.Hour), "RolledBack")

			w.useThirdTemplate()
			expectEqual(t, w.syncAfter(0), "CloneSetUpdated")
			w.nextWave(t)
			expectEqual(t, w.status().UpdatedReplicas, 1)
		})
	}
}

func TestAnOldPodThatFailsAtThePartitionCausesNoRollback(t *testing.T) {
	w := newWorld(
		cloneSet().Partition(1).ProgressDeadlineSeconds(60).AutoRollback(),
		readyPods(1, oldRevision).And(readyPods(1, newRevision)),
	)
	w.storeStatusAfter(0)
	w.setReady(w.Pods[0], false)
	w.storeStatusAfter(0)
	expectEqual(t, w.storeStatusAfter(time.Hour), "Failed PodStalled")
}

func TestPodsBeyondThePartitionAreReported(t *testing.T) {
	w := newWorld(cloneSet().Partition(4), readyPods(2, oldRevision).And(readyPods(3, newRevision)))
	expectContains(t, w.progressing().Message, "2 more pods are updated than the partition allows")
}

func TestPartitionRollbackReturnsThePodsBeyondThePartition(t *testing.T) {
	for name, c := range map[string]struct {
		set  setBuilder
		want []wave
	}{
		"in place": {
			set:  cloneSet().MaxUnavailable(1).InPlace(),
			want: []wave{{Update: 1}, {Update: 1}},
		},
		"in place, with a surge": {
			set:  cloneSet().MaxUnavailable(0).MaxSurge(1).InPlace(),
			want: []wave{{CreateOld: 1}, {Update: 1}, {Update: 1}, {DeleteOld: 1}},
		},
		"by replacing": {
			set:  cloneSet().MaxUnavailable(2).ReCreate(),
			want: []wave{{CreateOld: 2, DeleteNew: 2}},
		},
		"by replacing, with a surge": {
			set:  cloneSet().MaxUnavailable(0).MaxSurge(1).ReCreate(),
			want: []wave{{CreateOld: 1}, {CreateOld: 1, DeleteNew: 1}, {DeleteNew: 1}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pods := readyPods(2, oldRevision).And(readyPods(3, newRevision))
			w := newWorld(c.set.Partition(4).PartitionRollback(), pods)
			expectEqual(t, w.allWaves(t), c.want)
			expectEqual(t, w.status().UpdatedReplicas, 1)
		})
	}
}
