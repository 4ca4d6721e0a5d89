package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

func TestRecreateNamesTheFieldThatForcedIt(t *testing.T) {
	onBoth(t, func(s *scene) {
		web := s.runningSet(2, env("A", "1"))
		before := uids(s.pods())
		verify := s.holdBudgets(1, 2)
		web.edit(env("A", "2"))
		web.awaitDone()
		verify()
		if slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool { return slices.Contains(before, pod.UID) }) {
			s.Error("an old pod survived")
		}
		s.awaitEvent("SuccessfulUpdatePodReCreate", "spec.containers[0].env[0].value")
	})
}

func TestSurgeStaysFullToTheEnd(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(50, strategy("ReCreate"), budgets("0", "20%"))
	verify := s.holdBudgets(50, 60)
	var released sync.Map
	held := simnode.Behaviour{Unready: func(pod *corev1.Pod) bool {
		_, found := released.Load(pod.Name)
		return !found && hasImage("web:v2")(pod)
	}}
	s.behave(held)
	web.edit(image("web:v2"))

	// New pods get ready three at a time. Each must make room for another at once.
	for ready := 0; ready < 50; {
		var waiting []string
		s.eventually(func() error {
			pods := s.pods()
			waiting = nil
			for _, pod := range pods {
				if held.Unready(&pod) {
					waiting = append(waiting, pod.Name)
				}
			}
			want := min(10, 50-ready)
			return expect(len(waiting) == want && len(pods) == 50+want,
				"with %d ready, %d of %d pods are surging, want %d", ready, len(waiting), len(pods), want)
		})
		for _, name := range waiting[:min(3, len(waiting))] {
			released.Store(name, true)
			ready++
		}
		s.behave(held)
	}
	web.awaitDone()
	verify()
}

func TestPartitionHoldsAndReplacesEachSide(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(5, partition("60%"))
	first := web.object().Status.CurrentRevision
	web.edit(image("web:v2"))
	status := web.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
	if status.UpdatedReplicas != 2 || status.ExpectedUpdatedReplicas != 2 || status.CurrentRevision != first {
		s.Fatalf("at the partition, the status is %+v", status)
	}

	old := s.awaitPod("of the old revision", hasImage("web:v1"))
	s.must(s.podClient().Delete(s.ctx, old.Name, metav1.DeleteOptions{}))
	web.resync()
	s.eventually(func() error {
		serving := slices.DeleteFunc(s.pods(), func(pod corev1.Pod) bool { return !serves("web:v1")(&pod) })
		return expect(len(serving) == 3, "%d old pods serve", len(serving))
	})
	web.edit(partition("0"))
	web.awaitDone()
}

func TestNewPodsBecomeReadyWhileNothingIsUpdated(t *testing.T) {
	t.Parallel()
	for reason, hold := range map[string]edit{
		v1alpha1.ReasonCloneSetPaused:        paused(true),
		v1alpha1.ReasonWaitingForPodDeletion: strategy("OnDelete"),
	} {
		t.Run(reason, func(t *testing.T) {
			onBoth(t, func(s *scene) {
				web := s.runningSet(1, hold)
				old := s.pods()[0]
				web.edit(image("web:v2"), replicas(2))
				web.awaitCounts(2, 2, 1)
				web.awaitProgress(reason)
				s.expectRestarts(0)

				s.must(s.podClient().Delete(s.ctx, old.Name, metav1.DeleteOptions{}))
				web.awaitDone()
				s.expectRunning("web:v2", "v2")
			})
		})
	}
}

func TestRevisionsAreReusedAndPruned(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1, func(c *v1alpha1.CloneSet) { c.Spec.RevisionHistoryLimit = new(int32(1)) })
	first := web.object().Status.UpdateRevision

	// Spelling out defaults means nothing new.
	web.edit(container(func(c *corev1.Container) {
		c.ImagePullPolicy = "Always"
		c.TerminationMessagePolicy = "File"
	}))
	if status := web.awaitDone(); status.UpdateRevision != first {
		s.Fatalf("the revision changed from %s to %s", first, status.UpdateRevision)
	}
	var names []string
	for _, next := range []string{"web:v2", "web:v1", "web:v3"} {
		web.edit(image(next))
		names = append(names, web.awaitDone().UpdateRevision)
	}
	s.eventually(func() error {
		numbers := map[string]int64{}
		for _, r := range s.storedRevisions() {
			numbers[r.Name] = r.Revision
		}
		reused := names[1] == first && numbers[first] == 3
		pruned := len(numbers) == 2 && numbers[names[2]] == 4
		return expect(reused && pruned, "the history of %v is %v", names, numbers)
	})
}

func TestTakenRevisionNameRaisesTheCollisionCount(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1)
	taken := web.object().Status.UpdateRevision
	s.must(s.sets().Delete(s.ctx, "web", metav1.DeleteOptions{}))
	s.eventually(func() error {
		_, err := s.Kube.AppsV1().ControllerRevisions(s.namespace).Create(s.ctx, &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{Name: taken},
			Data:       runtime.RawExtension{Raw: []byte(`{"spec":"other"}`)},
		}, metav1.CreateOptions{})
		return err
	})
	if status := s.newSet(1).awaitDone(); status.UpdateRevision == taken || *status.CollisionCount != 1 {
		s.Errorf("the status is %+v", status)
	}
}

func TestLongNames(t *testing.T) {
	t.Parallel()
	for _, name := range []string{strings.Repeat("a", 60), strings.Repeat("abcd.", 39) + "abcde"} {
		t.Run(fmt.Sprint(len(name)), func(t *testing.T) {
			onBoth(t, func(s *scene) {
				web := s.runningSet(1, named(name))
				before := s.pods()
				web.edit(image("web:v2"))
				web.awaitDone()
				s.expectSamePods(before)
				if len(before[0].Name) > 63 {
					s.Errorf("pod name %s is too long for a host name", before[0].Name)
				}
				s.awaitEvent("SuccessfulUpdatePodInPlace")
			})
		})
	}
}
