package e2e

import (
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/observe"
	"github.com/berth-project/berth/test/simnode"
)

func TestImageUpdateKeepsPodsAndBudgets(t *testing.T) {
	onBoth(t, func(s *scene) {
		web := s.runningSet(3, budgets("2", "0"), grace(2), podLabel("old", "x"))
		before := s.pods()
		verify := s.holdBudgets(1, 3)
		web.edit(image("web:v2"), podLabel("version", `v2`), podAnnotation("a/b", `"quoted" \ ~0 %s`),
			func(c *v1alpha1.CloneSet) { delete(c.Spec.Template.Labels, "old") })
		status := web.awaitDone()

		if seen := verify(); seen.ShortestDrain < 2*time.Second {
			s.Errorf("a pod restarted %v after leaving service", seen.ShortestDrain)
		}
		s.expectSamePods(before)
		s.expectRunning("web:v2", "v2")
		s.expectRestarts(1)
		for i, pod := range s.pods() {
			_, keptOldLabel := pod.Labels["old"]
			followsTemplate := !keptOldLabel && pod.Labels["version"] == "v2" &&
				pod.Annotations["a/b"] == `"quoted" \ ~0 %s`
			updateEnded := pod.Labels["controller-revision-hash"] == status.UpdateRevision &&
				pod.Labels[v1alpha1.LifecycleStateLabel] == "Normal" && !inGracePeriod(&pod)
			if !followsTemplate || !updateEnded || pod.Status.PodIP != before[i].Status.PodIP {
				s.Errorf("pod %s ended with %v, %v, IP %s", pod.Name, pod.Labels, pod.Annotations, pod.Status.PodIP)
			}
		}
		s.awaitEvent("SuccessfulUpdatePodInPlace", status.UpdateRevision)
	})
}

// With other words the kubelet would sync the drained pod, and take up its new image a second later.
func TestDrainWithoutGraceWordsReadyAsTheKubeletDoes(t *testing.T) {
	s := onRealNode(t)
	web := s.runningSet(1)
	words := make(chan string, 1)
	watch := get(observe.Pods(s.ctx, s.Kube, s.namespace, func(_, pod *corev1.Pod, _ int) {
		if pod != nil && len(words) == 0 && podstate.Is(pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionFalse) {
			words <- podstate.Condition(pod, corev1.PodReady).Message
		}
	}))(s)
	web.edit(image("web:v2"))
	web.awaitDone()
	get(watch.Stop())(s)
	berths := <-words

	// With a grace period Berth uses other words, and the kubelet replaces them.
	web.edit(image("web:v3"), grace(3600))
	s.awaitPod("whose Ready condition says: "+berths, func(pod *corev1.Pod) bool {
		return inGracePeriod(pod) && podstate.Condition(pod, corev1.PodReady).Message == berths
	})
}

func TestNewNameForTheSameContentCompletes(t *testing.T) {
	t.Parallel()
	t.Run("tag", func(t *testing.T) {
		onBoth(t, func(s *scene) {
			first := s.push("a", s.namespace)
			second := s.push("b", s.namespace)
			web := s.runningSet(1, image(first))
			web.edit(image(second))
			web.awaitDone()
			s.expectRestarts(1)
		})
	})
	t.Run("spelling", func(t *testing.T) {
		onBoth(t, func(s *scene) {
			web := s.runningSet(1, image("docker.io/library/web:v1"))
			web.edit(image("web:v1"))
			web.awaitDone()
			s.expectRestarts(1)
		})
	})
}

func TestRevertFromUnpullableImageRecovers(t *testing.T) {
	onBoth(t, func(s *scene) {
		web := s.runningSet(3, partition("2"))
		before := s.pods()
		verify := s.holdBudgets(2, 3)
		web.edit(image("web:typo"))
		broken := s.awaitPod("with the bad image", hasImage("web:typo"))
		status := web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, broken.Name, "ImagePull", "web:typo")
		if status.Condition(v1alpha1.CloneSetConditionReconciling) == nil || status.UpdatedReadyReplicas != 0 {
			s.Errorf("a pod is down, but the status is %+v", status)
		}

		web.edit(image("web:v1"))
		web.awaitDone()
		verify()
		s.expectSamePods(before)
		s.expectRunning("web:v1", "v1")
	})
}

func TestRevertWithinGracePeriodRestartsNothing(t *testing.T) {
	onBoth(t, func(s *scene) {
		web := s.runningSet(2, grace(3600))
		web.edit(image("web:v2"), podLabel("version", "v2"))
		s.awaitPod("in its grace period", inGracePeriod)
		web.edit(image("web:v1"), func(c *v1alpha1.CloneSet) { delete(c.Spec.Template.Labels, "version") })
		web.awaitDone()
		s.expectRestarts(0)
		s.expectRunning("web:v1", "v1")
		for _, pod := range s.pods() {
			if pod.Labels["version"] != "" || pod.Generation > 1 {
				s.Errorf("pod %s has generation %d and labels %v", pod.Name, pod.Generation, pod.Labels)
			}
		}
	})
}

// Not parallel, because it stops the kubelet.
func TestRevertBeforeTheKubeletActs(t *testing.T) {
	s := newScene(t, shared, true)
	web := s.runningSet(1)
	kubelet := s.Process("kubelet")
	kubelet.Signal(syscall.SIGSTOP)
	defer kubelet.Signal(syscall.SIGCONT)

	web.edit(image("web:v2"))
	s.awaitPod("with the new image", hasImage("web:v2"))
	web.edit(image("web:v1"))
	s.awaitPod("with the old image", hasImage("web:v1"))
	web.awaitCounts(1, 0, 1)

	kubelet.Signal(syscall.SIGCONT)
	web.awaitDone()
	s.expectRunning("web:v1", "v1")
}

// A simulated kubelet can be held so that it certainly never sees the change.
func TestRevertThatTheKubeletNeverSaw(t *testing.T) {
	t.Parallel()
	for name, older := range map[string]bool{"with observedGeneration": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			s.behave(simnode.Behaviour{NoObservedGeneration: older})
			web := s.runningSet(1, func(c *v1alpha1.CloneSet) {
				c.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(0))
			})
			s.behave(simnode.Behaviour{Frozen: true})
			web.edit(image("web:v2"))
			s.awaitPod("with the new image", hasImage("web:v2"))
			web.edit(image("web:v1"))
			s.awaitPod("with the old image", hasImage("web:v1"))
			s.behave(simnode.Behaviour{NoObservedGeneration: older})
			web.awaitDone()
			s.expectRestarts(0)
		})
	}
}

func TestThirdRevisionMidRolloutGoesAtFullSpeed(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(9, budgets("3", "0"))
	verify := s.holdBudgets(6, 9)
	s.behave(simnode.Behaviour{Unready: func(pod *corev1.Pod) bool { return !hasImage("web:v1")(pod) }})
	web.edit(image("web:v2"))
	web.awaitCounts(9, 6, 3)

	// All three of the stuck pods move at once, and no fourth.
	web.edit(image("web:v3"))
	web.awaitCounts(9, 6, 3)
	if slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool { return hasImage("web:v2")(&pod) }) {
		s.Error("a pod was left on the second revision")
	}
	s.behave(simnode.Behaviour{})
	web.awaitDone()
	verify()
	s.expectRunning("web:v3", "v3")
}

func TestThirdRevisionWhileContainersRestart(t *testing.T) {
	s := onRealNode(t)
	web := s.runningSet(3, budgets("2", "0"))
	verify := s.holdBudgets(1, 3)
	web.edit(image("web:v2"))
	s.awaitPod("with the second image", hasImage("web:v2"))
	web.edit(image("web:v3"))
	web.awaitDone()
	verify()
	s.expectRunning("web:v3", "v3")
}

func TestDamagedAnnotationsDoNotStopAnUpdate(t *testing.T) {
	t.Parallel()
	const state, parked = v1alpha1.InPlaceUpdateStateAnnotation, v1alpha1.InPlaceUpdateGraceAnnotation
	for name, c := range map[string]struct {
		when   func(*corev1.Pod) bool
		damage map[string]*string
	}{
		"wiped in the grace period": {inGracePeriod, map[string]*string{state: nil, parked: nil}},
		"garbled in the grace period": {inGracePeriod, map[string]*string{
			state:  new("[1"),
			parked: new(`{"revision":7}`),
		}},
		"wiped after the change": {hasImage("web:v2"), map[string]*string{state: nil, "note": nil}},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(s *scene) {
				web := s.runningSet(2, grace(3), podLabel("old", "x"))
				before := s.pods()
				verify := s.holdBudgets(1, 2)
				web.edit(image("web:v2"), func(c *v1alpha1.CloneSet) { delete(c.Spec.Template.Labels, "old") })
				s.markPod(s.awaitPod("to damage", c.when).Name, "annotations", c.damage)
				web.awaitDone()
				verify()
				s.expectSamePods(before)
				s.expectRunning("web:v2", "v2")
				s.expectRestarts(1)
				if slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Labels["old"] != "" }) {
					s.Error("a removed label survived")
				}
			})
		})
	}
}

func TestMetadataOnlyEditDrainsAndReplacesNothing(t *testing.T) {
	onBoth(t, func(s *scene) {
		web := s.runningSet(3, budgets("0", "2"), grace(3600))
		before := s.pods()
		verify := s.holdBudgets(3, 3)
		web.edit(podAnnotation("note", "hello"))
		web.awaitDone()
		verify()
		s.expectSamePods(before)
		s.expectRestarts(0)
		if slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Annotations["note"] != "hello" }) {
			s.Error("a pod lacks the annotation")
		}
	})
}

func TestInPlaceSurgeEndsWithTheOriginalPods(t *testing.T) {
	onBoth(t, func(s *scene) {
		web := s.runningSet(3, budgets("0", "2"))
		before := s.pods()
		verify := s.holdBudgets(3, 5)
		web.edit(image("web:v2"))
		web.awaitDone()
		if seen := verify(); seen.MostRunning != 5 {
			s.Errorf("the surge reached %d pods, want 5", seen.MostRunning)
		}
		s.expectSamePods(before)
		s.expectRunning("web:v2", "v2")
	})
}

func TestInPlaceOnlyNamesTheFieldAndTouchesNothing(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(2, strategy("InPlaceOnly"), env("A", "1"))
	verify := s.holdBudgets(2, 2)
	web.edit(env("A", "2"))
	web.awaitCondition(v1alpha1.CloneSetConditionFailedUpdate, v1alpha1.ReasonInPlaceUpdateNotPossible,
		"pod web-", "spec.containers[0].env[0].value")
	s.awaitEvent(v1alpha1.ReasonInPlaceUpdateNotPossible, "spec.containers[0].env[0].value")
	verify()

	web.edit(env("A", "1"), image("web:v2"))
	web.awaitDone()
	s.expectRestarts(1)
}

// containerReport is what a kubelet says of a container, compared with what it said before the image changed.
type containerReport struct {
	running, ready, sameInstance, sameContent bool
	restarts                                  int32
}

func reportSince(old corev1.ContainerStatus, pod *corev1.Pod) containerReport {
	now := pod.Status.ContainerStatuses[0]
	return containerReport{
		running:      now.State.Running != nil,
		ready:        now.Ready,
		sameInstance: now.ContainerID == old.ContainerID,
		sameContent:  now.ImageID == old.ImageID,
		restarts:     now.RestartCount - old.RestartCount,
	}
}

// reportsOfImageChanges edits one pod's image by hand, three times. For each change it returns what the first version
// of the pod with the new image says, and what the pod says once it has settled.
func (s *scene) reportsOfImageChanges() (reports []containerReport) {
	first := s.push("a", s.namespace)
	alias := s.push("b", s.namespace)
	web := s.runningSet(1, image(first))
	pod := &s.pods()[0]
	web.edit(strategy("OnDelete"))
	for _, next := range []string{alias, "web:typo", "web:v2"} {
		old := pod.Status.ContainerStatuses[0]
		versions := make(chan *corev1.Pod, 100)
		record := func(_, after *corev1.Pod, _ int) { versions <- after }
		watch := get(observe.Pods(s.ctx, s.Kube, s.namespace, record))(s)
		get(s.kubectl("", "set", "image", "pod/"+pod.Name, "web="+next))(s)
		pod = s.awaitPod("that has settled", func(p *corev1.Pod) bool {
			c := p.Status.ContainerStatuses[0]
			failedToPull := next == "web:typo" && c.State.Waiting != nil
			restarted := c.Ready && c.ContainerID != old.ContainerID
			return hasImage(next)(p) && (failedToPull || restarted)
		})
		for version := range versions {
			if hasImage(next)(version) {
				reports = append(reports, reportSince(old, version), reportSince(old, pod))
				break
			}
		}
		get(watch.Stop())(s)
	}
	return reports
}

// The simulation is worth only as much as its likeness to the real thing.
func TestSimulatedKubeletReportsAsTheRealOneDoes(t *testing.T) {
	t.Parallel()
	real := newScene(t, shared, true).reportsOfImageChanges()
	simulated := newScene(t, shared, false).reportsOfImageChanges()
	if !slices.Equal(real, simulated) {
		t.Errorf("the real kubelet reports\n%+v\nand the simulated one\n%+v", real, simulated)
	}
}
