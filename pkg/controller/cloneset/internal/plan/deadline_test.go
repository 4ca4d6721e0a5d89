package plan

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// after lets time pass, then stores the status and carries out the plan. It returns Progressing's reason.
func (w *world) after(d time.Duration) string {
	w.now = w.now.Add(d)
	status := w.status()
	w.apply()
	w.Set.Status = status
	return status.Condition(v1alpha1.CloneSetConditionProgressing).Reason
}

func withDeadline(w *world, annotations ...string) *world {
	w.Set.Spec.ProgressDeadlineSeconds, w.Set.Annotations = new(int32(60)), map[string]string{}
	for _, key := range annotations {
		w.Set.Annotations[key] = "true"
	}
	return w
}

func TestDeadlineRestartsOnProgressAndStandsWhileHeld(t *testing.T) {
	w := withDeadline(newWorld("U=1 P=3"+inPlace, "ooo"))
	expectEqual(t, []string{w.after(0), w.after(time.Hour)}, []string{"ProgressPartitionAvailable", "ProgressPartitionAvailable"})
	w.configure("P=0")
	expectEqual(t, []string{w.after(time.Hour), w.after(0), w.after(59 * time.Second)}, []string{"CloneSetUpdated", "CloneSetUpdated", "CloneSetUpdated"})
	w.setCondition(w.Pods[2], corev1.PodReady, true)
	expectEqual(t, []string{w.after(0), w.after(0), w.after(59 * time.Second)}, []string{"CloneSetUpdated", "CloneSetUpdated", "CloneSetUpdated"})
	w.configure("paused")
	expectEqual(t, w.after(time.Hour), "CloneSetPaused")
	w.Set.Spec.UpdateStrategy.Paused = false
	expectEqual(t, []string{w.after(time.Hour), w.after(60 * time.Second), w.after(time.Second)}, []string{"CloneSetUpdated", "CloneSetUpdated", "ProgressDeadlineExceeded"})
	if got := w.progressing(); !strings.Contains(got, "CloneSet revision web-new has timed out progressing; waiting for pod web-02") {
		t.Error(got)
	}
}

func TestPodThatFailsAtRestStartsNoClock(t *testing.T) {
	w := withDeadline(newWorld("", "nn"))
	w.after(0)
	w.setCondition(w.Pods[0], corev1.PodReady, false)
	expectEqual(t, []string{w.after(0), w.after(time.Hour)}, []string{"CloneSetUpdated", "PodStalled"})
	expectEqual(t, w.Set.Status.LastProgressTime, nil)
}

func TestAutoRollback(t *testing.T) {
	for _, spec := range []string{"U=1 P=1" + inPlace, "U=1 ReCreate", "U=0 S=1 ReCreate"} {
		w := withDeadline(newWorld(spec, "ooo"), v1alpha1.AutoRollbackAnnotation)
		w.Set.Status.LastAvailableRevision = w.old.Name
		for range 4 {
			w.after(0)
		}
		expectEqual(t, w.after(time.Hour), "RolledBack")
		w.waves(t)
		status := w.status()
		expectEqual(t, [3]int32{status.Replicas, status.AvailableReplicas, status.UpdatedReplicas}, [3]int32{3, 3, 0})
		expectEqual(t, [3]string{w.after(time.Hour), status.UpdateRevision, status.CurrentRevision}, [3]string{"RolledBack", "web-new", "web-old"})

		w.Update = w.addRevision("third")
		expectEqual(t, w.after(0), "CloneSetUpdated")
		if w.wave(t); w.status().UpdatedReplicas != 1 {
			t.Errorf("%s: the next template is not tried: %+v", spec, w.status())
		}
	}
}

func TestPartitionRollback(t *testing.T) {
	if got := newWorld("P=4", "oonnn").progressing(); !strings.Contains(got, "2 more pods are updated than the partition allows") {
		t.Error(got)
	}
	for spec, want := range map[string][]string{
		"U=1" + inPlace:     {"update×1", "update×1"},
		"U=0 S=1" + inPlace: {"+old×1", "update×1", "update×1", "-old×1"},
		"U=2 ReCreate":      {"+old×2 -new×2"},
		"U=0 S=1 ReCreate":  {"+old×1", "+old×1 -new×1", "-new×1"},
	} {
		w := newWorld("P=4 "+spec, "oonnn")
		w.Set.Annotations = map[string]string{v1alpha1.PartitionRollbackAnnotation: "true"}
		expectEqual(t, w.waves(t), want)
		expectEqual(t, w.status().UpdatedReplicas, 1)
	}
}
