package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestCurrentRevisionIsOneThatPodsRun(t *testing.T) {
	for name, c := range map[string]struct {
		pods, stored  string
		thirdTemplate bool
		want          string
	}{
		"an old pod remains":                 {pods: "nno", stored: "web-old", want: "web-old"},
		"all are updated and ready":          {pods: "nnn", stored: "web-old", want: "web-new"},
		"all are updated, and one not ready": {pods: "nnN", stored: "web-old", want: "web-new"},
		"its pods went to a second template": {pods: "nN", stored: "web-old", thirdTemplate: true, want: "web-new"},
		"its revision is gone":               {pods: "onn", stored: "web-gone", want: "web-old"},
		"no pod is on the template yet":      {pods: "oo", stored: "web-new", want: "web-old"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("paused", c.pods)
			w.Set.Status.CurrentRevision = c.stored
			if c.thirdTemplate {
				w.Update = w.addRevision("third")
			}
			expectEqual(t, w.status().CurrentRevision, c.want)
		})
	}
}

// newBrokenWorld has two pods that have both left the last available revision for one that never gets ready.
func newBrokenWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld("U=2"+inPlace, "oo")
	w.after(0)
	w.after(0)
	expectEqual(t, w.Set.Status.CurrentRevision, "web-new")
	expectEqual(t, w.Set.Status.LastAvailableRevision, "web-old")
	return w
}

func TestTheWayBackOutlivesTheLastOldPod(t *testing.T) {
	t.Run("a revert brings back broken pods within the partition", func(t *testing.T) {
		w := newBrokenWorld(t)
		w.configure("P=2")
		w.revertTemplate()
		expectEqual(t, w.waves(t), []string{"update×2"})
		expectEqual(t, w.status().CurrentRevision, "web-old")
	})
	t.Run("raising the partition rolls back", func(t *testing.T) {
		w := newBrokenWorld(t)
		w.configure("P=1")
		w.Set.Annotations = map[string]string{v1alpha1.PartitionRollbackAnnotation: "true"}
		expectEqual(t, w.waves(t), []string{"update×1"})
		expectEqual(t, w.status().CurrentRevision, "web-old")
	})
	t.Run("new pods within the partition are old", func(t *testing.T) {
		w := newBrokenWorld(t)
		w.configure("R=3 P=1")
		expectEqual(t, w.wave(t), "+old×1")
	})
	t.Run("new pods are old while a third template is refused", func(t *testing.T) {
		w := newBrokenWorld(t)
		w.configure("R=3")
		w.Update, w.Refusal = w.addRevision("third"), "refused"
		expectEqual(t, w.wave(t), "+old×1")
	})
}

func TestNewPodsGetARevisionThatWorks(t *testing.T) {
	for name, c := range map[string]struct {
		spec, answers string
		want          []string
	}{
		"the image is not found":      {spec: "R=4", answers: "ff", want: []string{"+old", "+old"}},
		"one node has not found it":   {spec: "R=3", answers: "pf", want: []string{"+old"}},
		"no node has answered":        {spec: "R=4", answers: "pp", want: []string{"+old", "+old"}},
		"a node has the image":        {spec: "R=3 U=0", answers: "sp", want: []string{"+new"}},
		"paused, and it is not found": {spec: "R=3 paused", answers: "ff", want: []string{"+old"}},
	} {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, newWorld(c.spec+inPlace, "oo").withDaemons(c.answers).apply(), c.want)
		})
	}
}

func TestAPodWithNoNodeWaitsForTheImageLikeTheOthers(t *testing.T) {
	for answers, want := range map[string]string{"ff": "Failed ImageNotFound", "pp": "InProgress CloneSetUpdated"} {
		t.Run(answers, func(t *testing.T) {
			w := newWorld("R=3 U=1 S=1 P=2"+inPlace, "oo").withDaemons(answers)
			w.create(Creation{Revision: w.old})
			expectEqual(t, w.storeStatus(0, Failures{}), want)
			expectEqual(t, w.apply(), nil)
		})
	}
}

func TestAPodIsNotReplacedForAnImageThatIsNotFound(t *testing.T) {
	w := newWorld("U=1"+inPlace, "ooo").withDaemons("fff")
	w.Pods[2].Labels["controller-revision-hash"] = "web-gone"
	expectEqual(t, w.apply(), nil)
}

func TestARevisionThatFailsGetsNoMoreNewPodsThanTheBudget(t *testing.T) {
	w := newWorld("R=6 U=2 ReCreate", "oN")
	keepWaiting(w.Pods[1], "ImagePullBackOff")
	expectEqual(t, w.wave(t), "+old×3 +new×1")

	w.configure("R=7")
	w.Pods[1].Status.ContainerStatuses = nil
	w.setCondition(w.Pods[1], corev1.PodReady, true)
	expectEqual(t, w.plan().Creations[0].Revision.Name, "web-new")
}

func TestNoNewPodGetsAnAbandonedRevision(t *testing.T) {
	w := newWorld("R=3 U=1 ReCreate", "On")
	w.revertTemplate()
	keepWaiting(w.Pods[0], "CrashLoopBackOff")
	expectEqual(t, w.plan().Creations[0].Revision.Name, "web-old")
}
