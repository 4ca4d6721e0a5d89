package plan

import (
	"fmt"
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// slowAfter is how long a pod may be unavailable before the status names it.
const slowAfter = 10 * time.Second

// kstatusOf is what Helm and Flux make of a status, with the reason of its Progressing condition.
func kstatusOf(status v1alpha1.CloneSetStatus) string {
	reconciling := status.Condition(v1alpha1.CloneSetConditionReconciling) != nil
	stalled := status.Condition(v1alpha1.CloneSetConditionStalled) != nil
	progressing := status.Condition(v1alpha1.CloneSetConditionProgressing)
	switch {
	case reconciling && stalled, stalled != (progressing.Status == corev1.ConditionFalse):
		return fmt.Sprintf("contradictory: %+v", status.Conditions)
	case stalled:
		return "Failed " + progressing.Reason
	case reconciling:
		return "InProgress " + progressing.Reason
	default:
		return "Current " + progressing.Reason
	}
}

// storeStatusAfter lets time pass, stores the status and returns its kstatus. No action takes effect.
func (w *world) storeStatusAfter(d time.Duration) string {
	return w.storeFailuresAfter(d, rollout.Failures{})
}

func (w *world) storeFailuresAfter(d time.Duration, failures rollout.Failures) string {
	w.wait(d)
	plan := w.plan()
	w.Set.Status = plan.Status(failures)
	return kstatusOf(w.Set.Status)
}

func (w *world) storedMessage() string {
	return w.Set.Status.Condition(v1alpha1.CloneSetConditionProgressing).Message
}

func TestOnlyASetThatIsDoneSaysSo(t *testing.T) {
	const abandoned = "2 of 4 pods are still on the abandoned revision web-new"
	oneOfEach := readyPods(1, oldRevision).And(readyPods(1, newRevision))
	twoOfEach := readyPods(2, oldRevision).And(readyPods(2, newRevision))

	for name, c := range map[string]struct {
		set               setBuilder
		pods              podsBuilder
		reverted          bool
		want, wantMessage string
	}{
		"all pods are updated": {
			set:  cloneSet(),
			pods: readyPods(2, newRevision),
			want: "Current CloneSetAvailable",
		},
		"a pod is not ready": {
			set:  cloneSet(),
			pods: readyPods(1, newRevision).And(unreadyPods(1, newRevision)),
			want: "InProgress CloneSetUpdated",
		},
		"at the partition": {
			set:  cloneSet().Partition("50%"),
			pods: twoOfEach,
			want: "Current ProgressPartitionAvailable",
		},
		"at the partition, with the old pods down": {
			set:  cloneSet().Partition("50%"),
			pods: unreadyPods(4, oldRevision).And(readyPods(4, newRevision)),
			want: "InProgress CloneSetUpdated",
		},
		"beyond the partition, with a pod down": {
			set:  cloneSet().Partition(2),
			pods: readyPods(1, oldRevision).And(readyPods(2, newRevision), unreadyPods(1, newRevision)),
			want: "InProgress CloneSetUpdated",
		},
		"paused in mid-rollout": {
			set:  cloneSet().Paused(),
			pods: oneOfEach,
			want: "InProgress CloneSetPaused",
		},
		"paused at the partition": {
			set:  cloneSet().Paused().Partition(1),
			pods: oneOfEach,
			want: "Current CloneSetPaused",
		},
		"paused at the partition, with a pod down": {
			set:  cloneSet().Paused().Partition(1),
			pods: unreadyPods(1, oldRevision).And(readyPods(1, newRevision)),
			want: "InProgress CloneSetPaused",
		},
		"OnDelete with old pods": {
			set:  cloneSet().OnDelete(),
			pods: oneOfEach,
			want: "InProgress WaitingForPodDeletion",
		},
		"OnDelete with a pod down": {
			set:  cloneSet().OnDelete(),
			pods: readyPods(1, oldRevision).And(unreadyPods(1, newRevision)),
			want: "InProgress CloneSetUpdated",
		},
		"no pod may be created": {
			set:  cloneSet().Replicas(2).ScaleMaxUnavailable(0),
			pods: readyPods(1, newRevision),
			want: "Failed ScaleUpLimited",
		},
		"a revert at a partition": {
			set:         cloneSet().Partition("50%"),
			pods:        twoOfEach,
			reverted:    true,
			want:        "InProgress RevertHeldByPartition",
			wantMessage: abandoned + "; set updateStrategy.partition to 0",
		},
		"a revert while paused": {
			set:         cloneSet().Paused().Partition("50%"),
			pods:        twoOfEach,
			reverted:    true,
			want:        "InProgress CloneSetPaused",
			wantMessage: abandoned,
		},
		"a revert under OnDelete": {
			set:         cloneSet().OnDelete().Partition("50%"),
			pods:        twoOfEach,
			reverted:    true,
			want:        "InProgress WaitingForPodDeletion",
			wantMessage: abandoned,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.set, c.pods)
			if c.reverted {
				w.revertTemplate()
			}
			expectEqual(t, w.storeStatusAfter(0), c.want)
			expectContains(t, w.storedMessage(), c.wantMessage)
			expectEqual(t, w.plan().Actions, nil)
		})
	}
}

func TestAnObstacleIsNamedAtOnceAndFailsAfterThePatience(t *testing.T) {
	situations := map[string]podsBuilder{
		"in a rollout": readyPods(1, oldRevision).And(unreadyPods(1, newRevision)),
		"at rest":      readyPods(2, newRevision),
	}
	for name, c := range map[string]struct {
		obstruct  func(*corev1.Pod)
		wantCause string
	}{
		"no node fits": {
			obstruct: func(pod *corev1.Pod) {
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
					Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable",
				})
			},
			wantCause: "not scheduled (Unschedulable)",
		},
		"the probe never passes": {
			obstruct:  func(*corev1.Pod) {},
			wantCause: "not ready",
		},
		"the container crashes": {
			obstruct:  func(pod *corev1.Pod) { keepWaiting(pod, "CrashLoopBackOff") },
			wantCause: "container web is waiting (CrashLoopBackOff)",
		},
		"the container is never created": {
			obstruct:  func(pod *corev1.Pod) { keepWaiting(pod, "ContainerCreating") },
			wantCause: "not ready",
		},
		"the kubelet is silent": {
			obstruct:  func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{} },
			wantCause: "the kubelet on",
		},
		"the hook never answers": {
			obstruct: func(pod *corev1.Pod) {
				pod.Labels[v1alpha1.LifecycleStateLabel] = string(v1alpha1.LifecycleStatePreparingNormal)
				podstate.Condition(pod, corev1.PodReady).Status = corev1.ConditionTrue
			},
			wantCause: "in state PreparingNormal",
		},
	} {
		for situation, pods := range situations {
			t.Run(name+" "+situation, func(t *testing.T) {
				w := newWorld(cloneSet().MaxUnavailable(1), pods)
				w.storeStatusAfter(0)
				w.setReady(w.pod("web-02"), false)
				c.obstruct(w.pod("web-02"))

				expectEqual(t, w.storeStatusAfter(slowAfter), "InProgress CloneSetUpdated")
				expectContains(t, w.storedMessage(), "waiting for pod web-02: "+c.wantCause)
				expectEqual(t, w.storeStatusAfter(9*time.Minute), "InProgress CloneSetUpdated")
				expectEqual(t, w.storeStatusAfter(w.plan().WakeAt.Sub(w.now)), "Failed PodStalled")
				expectContains(t, w.storedMessage(), "pod web-02: "+c.wantCause)

				w.wait(time.Hour)
				expectEqual(t, w.status(), w.Set.Status)
				expectEqual(t, w.plan().WakeAt, time.Time{})
			})
		}
	}
}

func TestPatienceFollowsTheSpec(t *testing.T) {
	for name, c := range map[string]struct {
		set   setBuilder
		after time.Duration
		want  string
	}{
		"a short deadline shortens it": {
			set:   cloneSet().ProgressDeadlineSeconds(5),
			after: 6 * time.Second,
			want:  "Failed ProgressDeadlineExceeded",
		},
		"a long deadline lengthens it": {
			set:   cloneSet().ProgressDeadlineSeconds(3600),
			after: time.Hour,
			want:  "InProgress CloneSetUpdated",
		},
		"the largest deadline makes it endless": {
			set:   cloneSet().ProgressDeadlineSeconds(math.MaxInt32),
			after: 1000 * time.Hour,
			want:  "InProgress CloneSetUpdated",
		},
		"minReadySeconds adds to it": {
			set:   cloneSet().MinReadySeconds(3600),
			after: time.Hour,
			want:  "InProgress CloneSetUpdated",
		},
		"a pause does not use it up": {
			set:   cloneSet().Paused(),
			after: time.Hour,
			want:  "InProgress CloneSetPaused",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.set.MaxUnavailable(1), readyPods(1, oldRevision).And(unreadyPods(1, newRevision)))
			w.storeStatusAfter(0)
			expectEqual(t, w.storeStatusAfter(c.after), c.want)
		})
	}
}

// Helm gives up on the first Stalled condition that it sees, also while it rolls back.
func TestAnEditGetsAPatienceOfItsOwn(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"a revert": (*world).revertTemplate,
		"a new budget": func(w *world) {
			w.editSet(cloneSet().MaxSurge(1))
			w.Set.Generation++
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(
				cloneSet().MaxUnavailable(1).Partition(1).InPlace(),
				readyPods(1, oldRevision).And(unreadyPods(1, newRevision)),
			)
			w.storeStatusAfter(0)
			expectEqual(t, w.storeStatusAfter(time.Hour), "Failed PodStalled")
			edit(w)
			expectEqual(t, w.storeStatusAfter(0), "InProgress CloneSetUpdated")
			w.apply()
			expectEqual(t, w.storeStatusAfter(time.Minute), "InProgress CloneSetUpdated")
		})
	}
}

func TestASlowScaleInIsProgress(t *testing.T) {
	w := newWorld(cloneSet().Replicas(1), readyPods(4, newRevision))
	for _, name := range []string{"web-01", "web-02", "web-03"} {
		expectEqual(t, w.storeStatusAfter(9*time.Minute), "InProgress CloneSetUpdated")
		w.removePod(name)
	}
}

func TestReplacingEvictedPodsIsNoProgress(t *testing.T) {
	w := newWorld(cloneSet().Replicas(1), noPods)
	w.storeStatusAfter(0)
	expectEqual(t, w.storeStatusAfter(time.Hour), "Failed ProgressDeadlineExceeded")
	w.create(Creation{Revision: w.new, FailedPredecessors: 9})
	expectEqual(t, w.storeStatusAfter(slowAfter), "Failed PodStalled")
}

func TestAPullIsNamedBesideASlowPod(t *testing.T) {
	w := newWorld(cloneSet().MaxUnavailable(2).InPlace(), readyPods(3, oldRevision))
	w.startDaemons(pulling, pulling, pulling)
	w.storeStatusAfter(0)
	w.setReady(w.pod("web-01"), false)
	w.storeStatusAfter(0)
	expectContains(t, w.storedMessage(), "to pull new")
	w.storeStatusAfter(slowAfter)
	expectContains(t, w.storedMessage(), "waiting for pod web-01: not ready, and for node")
}

func TestAFailedWrite(t *testing.T) {
	create := rollout.Failure{Reason: v1alpha1.ReasonFailedCreate, Message: "creating a pod: timeout"}
	grow := rollout.Failure{Reason: v1alpha1.ReasonFailedUpdate, Message: "growing claim data: timeout"}
	for name, c := range map[string]struct {
		set                            setBuilder
		failures                       rollout.Failures
		wantAtFirst, wantAfterPatience string
	}{
		"one that may pass fails the set after the patience": {
			set:               cloneSet().Replicas(3),
			failures:          rollout.Failures{Scale: create},
			wantAtFirst:       "InProgress CloneSetUpdated",
			wantAfterPatience: "Failed FailedCreate",
		},
		"one with no rollout under way gets the same patience": {
			set:               cloneSet(),
			failures:          rollout.Failures{Update: grow},
			wantAtFirst:       "InProgress CloneSetUpdated",
			wantAfterPatience: "Failed FailedUpdate",
		},
		"one that is refused fails the set at once": {
			set:               cloneSet().Replicas(3),
			failures:          rollout.Failures{Scale: create, Definite: create},
			wantAtFirst:       "Failed FailedCreate",
			wantAfterPatience: "Failed FailedCreate",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.set, readyPods(2, newRevision))
			expectEqual(t, w.storeFailuresAfter(0, c.failures), c.wantAtFirst)
			expectContains(t, w.storedMessage(), ": timeout")
			expectEqual(t, w.storeFailuresAfter(9*time.Minute, c.failures), c.wantAtFirst)
			expectEqual(t, w.storeFailuresAfter(2*time.Minute, c.failures), c.wantAfterPatience)
		})
	}
}

func TestATimeoutNamesTheScaleLimit(t *testing.T) {
	w := newWorld(cloneSet().Replicas(2).ScaleMaxUnavailable(0), readyPods(1, newRevision))
	expectEqual(t, w.storeStatusAfter(0), "Failed ScaleUpLimited")

	expectEqual(t, w.storeStatusAfter(time.Hour), "Failed ProgressDeadlineExceeded")
	expectContains(t, w.storedMessage(), "scaleStrategy.maxUnavailable is 0")
}
