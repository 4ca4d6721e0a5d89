package plan

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// worldWithPendingPod has one pod, which has not started and needs the claim data-web-01.
func worldWithPendingPod() (*world, *corev1.Pod) {
	w := newWorld("R=1", "")
	w.Set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	pod := w.create(Creation{Revision: w.new})
	pod.Status.Phase = corev1.PodPending
	return w, pod
}

func deletes(plan Plan) bool {
	return slices.ContainsFunc(plan.Actions, isDeletion)
}

func isDeletion(action rollout.Action) bool {
	_, deletes := action.(rollout.Delete)
	_, recreates := action.(rollout.Recreate)
	return deletes || recreates
}

func TestLostClaimReplacesOnlyAPodThatNeverRan(t *testing.T) {
	for name, c := range map[string]struct {
		init corev1.ContainerStatus
		want bool
	}{
		"nothing has started":    {want: true},
		"an init container runs": {init: corev1.ContainerStatus{ContainerID: "a"}},
		"an init container has crashed": {init: corev1.ContainerStatus{
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}},
		}},
	} {
		w, pod := worldWithPendingPod()
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{c.init}
		w.GoneClaims = sets.New("data-web-01")
		if got := deletes(w.plan()); got != c.want {
			t.Errorf("%s: deleted is %t", name, got)
		}
	}
}

func TestAdoptedPodWaitsForItsClaim(t *testing.T) {
	w, pod := worldWithPendingPod()
	pod.Annotations[AdoptedAtAnnotation] = w.now.Format(time.RFC3339)
	missing, askAgainAt := w.MissingClaims(w.now)
	if len(missing) > 0 || !askAgainAt.Equal(w.now.Add(dataRestoreTime)) {
		t.Fatalf("at first, %v are missing and the wait ends at %v", missing, askAgainAt)
	}
	if missing, _ = w.MissingClaims(askAgainAt); !slices.Equal(missing, []string{"data-web-01"}) {
		t.Errorf("after the wait, %v are missing", missing)
	}
}

func TestAdoptedPodWaitsForItsRevision(t *testing.T) {
	w := newWorld("U=1 InPlaceIfPossible", "o")
	w.History = w.History[1:]
	w.Pods[0].Annotations[AdoptedAtAnnotation] = w.now.Format(time.RFC3339)
	if deletes(w.plan()) {
		t.Fatal("the pod is replaced at once")
	}
	w.now = w.now.Add(revisionRestoreTime)
	if !deletes(w.plan()) {
		t.Error("the pod is not replaced after the wait")
	}
}

func TestWhichRevisionsAreAdopted(t *testing.T) {
	w := newWorld("", "o")
	for name, c := range map[string]struct {
		revision, app string
		want          bool
	}{
		"it matches the selector":          {revision: "web-other", app: "web", want: true},
		"a pod runs it":                    {revision: "web-old", app: "before", want: true},
		"a StatefulSet of that name's own": {revision: "web-other", app: "database"},
	} {
		meta := metav1.ObjectMeta{Name: c.revision, Labels: map[string]string{"app": c.app}}
		if got := w.AdoptsRevision(&appsv1.ControllerRevision{ObjectMeta: meta}); got != c.want {
			t.Errorf("%s: adopted is %t", name, got)
		}
	}
}

func TestWhichOfOpenKruisesPodsAreSurge(t *testing.T) {
	for name, c := range map[string]struct {
		spec, pods string
		byBerth    bool
		want       int
	}{
		"an in-place rollout":       {spec: "R=2 S=1 InPlaceIfPossible", pods: "oon", want: 1},
		"no more than maxSurge":     {spec: "R=2 S=1 InPlaceIfPossible", pods: "oonn", want: 1},
		"no more than are too many": {spec: "R=3 S=2 InPlaceIfPossible", pods: "oonn", want: 1},
		"a rollout that recreates":  {spec: "R=2 S=1 ReCreate", pods: "oon"},
		"a scale-in at rest":        {spec: "R=2 S=1 InPlaceIfPossible", pods: "nnn"},
		"a scale-in at a partition": {spec: "R=2 S=1 P=1 InPlaceIfPossible", pods: "onn"},
		"Berth's own pods":          {spec: "R=2 S=1 InPlaceIfPossible", pods: "oon", byBerth: true},
	} {
		w := newWorld(c.spec, c.pods)
		for _, pod := range w.Pods {
			if !c.byBerth {
				pod.GenerateName = "web-"
			}
		}
		if got := len(w.UnmarkedSurgePods()); got != c.want {
			t.Errorf("%s: %d surge pods, want %d", name, got, c.want)
		}
	}
}

func TestOnlyACloneSetsPodsAreServedAfterLeaving(t *testing.T) {
	controller := func(kind string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Controller: new(true)}}
	}
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		want   bool
	}{
		"a member":  {change: func(*corev1.Pod) {}},
		"an orphan": {change: func(pod *corev1.Pod) { pod.OwnerReferences = nil }, want: true},
		"adopted by a ReplicaSet": {
			change: func(pod *corev1.Pod) { pod.OwnerReferences = controller("ReplicaSet") },
			want:   true,
		},
		"a copy by another name": {change: func(pod *corev1.Pod) { pod.OwnerReferences, pod.Name = nil, "debug" }},
		"another kind's pod with the same gates": {change: func(pod *corev1.Pod) {
			pod.OwnerReferences = controller("StatefulSet")
			delete(pod.Labels, v1alpha1.InstanceIDLabel)
		}},
	} {
		pod := newWorld("", "n").Pods[0]
		c.change(pod)
		if got := LeftItsSet(pod); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
