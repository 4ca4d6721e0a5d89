package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// slowAfter is how long a pod may be unavailable before the status names it.
const slowAfter = 10 * time.Second

// kstatusOf is what Helm and Flux make of a status, with the reason of its Progressing condition.
func kstatusOf(status v1alpha1.CloneSetStatus) string {
	reconciling := status.Condition(v1alpha1.CloneSetConditionReconciling) != nil
	stalled := status.Condition(v1alpha1.CloneSetConditionStalled) != nil
	progressing := status.Condition(v1alpha1.CloneSetConditionProgressing)
	switch {
	case (reconciling && stalled) || stalled != (progressing.Status == corev1.ConditionFalse):
		return fmt.Sprintf("contradictory: %+v", status.Conditions)
	case stalled:
		return "Failed " + progressing.Reason
	case reconciling:
		return "InProgress " + progressing.Reason
	default:
		return "Current " + progressing.Reason
	}
}

// storeStatus lets time pass and stores the status. No action takes effect.
func (w *world) storeStatus(after time.Duration, failures Failures) string {
	w.now = w.now.Add(after)
	plan := w.plan()
	w.Set.Status = plan.Status(failures)
	return kstatusOf(w.Set.Status)
}

func (w *world) revertTemplate() {
	w.Update = w.old
	w.Set.Spec.Template = *w.old.Template
	w.Set.Generation++
}

func (w *world) expectMessage(t *testing.T, want string) {
	t.Helper()
	if got := w.Set.Status.Condition(v1alpha1.CloneSetConditionProgressing).Message; !strings.Contains(got, want) {
		t.Errorf("the message %q lacks %q", got, want)
	}
}

func keepWaiting(pod *corev1.Pod, reason string) {
	state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "web", State: state}}
}

func TestOnlyASetThatIsDoneSaysSo(t *testing.T) {
	const abandoned = "2 of 4 pods are still on the abandoned revision web-new"
	for name, c := range map[string]struct {
		spec, pods    string
		reverted      bool
		want, message string
	}{
		"all pods are updated":          {pods: "nn", want: "Current CloneSetAvailable"},
		"a pod is not ready":            {pods: "nN", want: "InProgress CloneSetUpdated"},
		"at the partition":              {spec: "P=50%", pods: "oonn", want: "Current ProgressPartitionAvailable"},
		"at the partition, half ready":  {spec: "P=50%", pods: "OOOOnnnn", want: "InProgress CloneSetUpdated"},
		"beyond it, with a pod unready": {spec: "P=2", pods: "onnN", want: "InProgress CloneSetUpdated"},
		"paused in mid-rollout":         {spec: "paused", pods: "on", want: "InProgress CloneSetPaused"},
		"paused at the partition":       {spec: "paused P=1", pods: "on", want: "Current CloneSetPaused"},
		"paused there, with a pod down": {spec: "paused P=1", pods: "On", want: "InProgress CloneSetPaused"},
		"OnDelete with old pods":        {spec: "OnDelete", pods: "on", want: "InProgress WaitingForPodDeletion"},
		"OnDelete with a pod down":      {spec: "OnDelete", pods: "oN", want: "InProgress CloneSetUpdated"},
		"no pod may be created":         {spec: "R=2 L=0", pods: "n", want: "Failed ScaleUpLimited"},
		"a revert at a partition": {
			spec: "P=50%", pods: "oonn", reverted: true,
			want: "InProgress RevertHeldByPartition", message: abandoned + "; set updateStrategy.partition to 0",
		},
		"a revert while paused": {
			spec: "paused P=50%", pods: "oonn", reverted: true, want: "InProgress CloneSetPaused", message: abandoned,
		},
		"a revert under OnDelete": {
			spec: "OnDelete P=50%", pods: "oonn", reverted: true,
			want: "InProgress WaitingForPodDeletion", message: abandoned,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.spec, c.pods)
			if c.reverted {
				w.revertTemplate()
			}
			expectEqual(t, w.storeStatus(0, Failures{}), c.want)
			w.expectMessage(t, c.message)
			expectEqual(t, w.plan().Actions, nil)
		})
	}
}

func TestAnObstacleIsNamedAtOnceAndFailsAfterThePatience(t *testing.T) {
	for name, c := range map[string]struct {
		obstruct func(*corev1.Pod)
		cause    string
	}{
		"no node fits": {cause: "not scheduled (Unschedulable)", obstruct: func(pod *corev1.Pod) {
			pod.Status.Conditions = append(pod.Status.Conditions,
				corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable"})
		}},
		"the probe never passes": {cause: "not ready", obstruct: func(*corev1.Pod) {}},
		"the container crashes": {cause: "container web is waiting (CrashLoopBackOff)", obstruct: func(pod *corev1.Pod) {
			keepWaiting(pod, "CrashLoopBackOff")
		}},
		"the container is never created": {cause: "not ready", obstruct: func(pod *corev1.Pod) {
			keepWaiting(pod, "ContainerCreating")
		}},
		"the kubelet is silent": {cause: "the kubelet on", obstruct: func(pod *corev1.Pod) {
			pod.Status = corev1.PodStatus{}
		}},
		"the hook never answers": {cause: "in state PreparingNormal", obstruct: func(pod *corev1.Pod) {
			pod.Labels[v1alpha1.LifecycleStateLabel] = string(v1alpha1.LifecycleStatePreparingNormal)
			podstate.Condition(pod, corev1.PodReady).Status = corev1.ConditionTrue
		}},
	} {
		for phase, before := range map[string]string{"in a rollout": "oN", "at rest": "nn"} {
			t.Run(name+" "+phase, func(t *testing.T) {
				w := newWorld("U=1", before)
				w.storeStatus(0, Failures{})
				w.setCondition(w.Pods[1], corev1.PodReady, false)
				c.obstruct(w.Pods[1])

				expectEqual(t, w.storeStatus(slowAfter, Failures{}), "InProgress CloneSetUpdated")
				w.expectMessage(t, "waiting for pod web-02: "+c.cause)
				expectEqual(t, w.storeStatus(9*time.Minute, Failures{}), "InProgress CloneSetUpdated")
				expectEqual(t, w.storeStatus(w.plan().WakeAt.Sub(w.now), Failures{}), "Failed PodStalled")
				w.expectMessage(t, "pod web-02: "+c.cause)

				w.now = w.now.Add(time.Hour)
				expectEqual(t, w.status(), w.Set.Status)
				expectEqual(t, w.plan().WakeAt, time.Time{})
			})
		}
	}
}

func TestPatienceFollowsTheSpec(t *testing.T) {
	for name, c := range map[string]struct {
		spec     string
		deadline *int32
		after    time.Duration
		want     string
	}{
		"a shorter one":   {deadline: new(int32(5)), after: 6 * time.Second, want: "Failed ProgressDeadlineExceeded"},
		"a longer one":    {deadline: new(int32(3600)), after: time.Hour, want: "InProgress CloneSetUpdated"},
		"none":            {deadline: new(int32(2147483647)), after: 1000 * time.Hour, want: "InProgress CloneSetUpdated"},
		"minReadySeconds": {spec: "minReady=3600", after: time.Hour, want: "InProgress CloneSetUpdated"},
		"a pause":         {spec: "paused", after: time.Hour, want: "InProgress CloneSetPaused"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("U=1 "+c.spec, "oN")
			w.Set.Spec.ProgressDeadlineSeconds = c.deadline
			w.storeStatus(0, Failures{})
			expectEqual(t, w.storeStatus(c.after, Failures{}), c.want)
		})
	}
}

// Helm gives up on the first Stalled condition that it sees, also while it rolls back.
func TestAnEditGetsAPatienceOfItsOwn(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"a revert":     (*world).revertTemplate,
		"a new budget": func(w *world) { w.configure("S=1"); w.Set.Generation++ },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld("U=1 P=1"+inPlace, "oN")
			w.storeStatus(0, Failures{})
			expectEqual(t, w.storeStatus(time.Hour, Failures{}), "Failed PodStalled")
			edit(w)
			expectEqual(t, w.storeStatus(0, Failures{}), "InProgress CloneSetUpdated")
			w.apply()
			expectEqual(t, w.storeStatus(time.Minute, Failures{}), "InProgress CloneSetUpdated")
		})
	}
}

func TestAnOldPodThatFailsAtThePartitionCausesNoRollback(t *testing.T) {
	w := withDeadline(newWorld("P=1", "on"), v1alpha1.AutoRollbackAnnotation)
	w.storeStatus(0, Failures{})
	w.setCondition(w.Pods[0], corev1.PodReady, false)
	w.storeStatus(0, Failures{})
	expectEqual(t, w.storeStatus(time.Hour, Failures{}), "Failed PodStalled")
}

func TestASlowScaleInIsProgress(t *testing.T) {
	w := newWorld("R=1", "nnnn")
	for len(w.Pods) > 1 {
		expectEqual(t, w.storeStatus(9*time.Minute, Failures{}), "InProgress CloneSetUpdated")
		w.Pods = w.Pods[1:]
	}
}

func TestReplacingEvictedPodsIsNoProgress(t *testing.T) {
	w := newWorld("R=1", "")
	w.storeStatus(0, Failures{})
	expectEqual(t, w.storeStatus(time.Hour, Failures{}), "Failed ProgressDeadlineExceeded")
	w.create(Creation{Revision: w.new, FailedPredecessors: 9})
	expectEqual(t, w.storeStatus(slowAfter, Failures{}), "Failed PodStalled")
}

func TestAPullIsNamedBesideAPodAndFailsAfterThePatience(t *testing.T) {
	w := newWorld("U=2"+inPlace, "ooo").withDaemons("ppp")
	w.storeStatus(0, Failures{})
	w.setCondition(w.Pods[0], corev1.PodReady, false)
	w.storeStatus(0, Failures{})
	w.expectMessage(t, "to pull new")
	w.storeStatus(slowAfter, Failures{})
	w.expectMessage(t, "waiting for pod web-01: not ready, and for node")
}

func TestAFailedWrite(t *testing.T) {
	create := Failure{Reason: v1alpha1.ReasonFailedCreate, Message: "creating a pod: timeout"}
	grow := Failure{Reason: v1alpha1.ReasonFailedUpdate, Message: "growing claim data: timeout"}
	for name, c := range map[string]struct {
		spec        string
		failures    Failures
		first, last string
	}{
		"that may pass": {
			spec: "R=3", failures: Failures{Scale: create}, first: "InProgress CloneSetUpdated", last: "Failed FailedCreate",
		},
		"with no rollout under way": {
			failures: Failures{Update: grow}, first: "InProgress CloneSetUpdated", last: "Failed FailedUpdate",
		},
		"that is refused": {
			spec: "R=3", failures: Failures{Scale: create, Definite: create},
			first: "Failed FailedCreate", last: "Failed FailedCreate",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.spec, "nn")
			expectEqual(t, w.storeStatus(0, c.failures), c.first)
			w.expectMessage(t, ": timeout")
			expectEqual(t, w.storeStatus(9*time.Minute, c.failures), c.first)
			expectEqual(t, w.storeStatus(2*time.Minute, c.failures), c.last)
		})
	}
}

func TestAPodEditedByHandIsNotUpdated(t *testing.T) {
	w := newWorld("", "nn")
	w.Pods[0].Spec.Containers[0].Image = "other"
	w.Admission.NewPods = map[string]*corev1.PodTemplateSpec{w.new.Name: w.new.Template}
	expectEqual(t, w.storeStatus(0, Failures{}), "Failed PodEdited")
	s := w.Set.Status
	expectEqual(t, []int32{s.UpdatedReplicas, s.UpdatedReadyReplicas, s.UpdatedAvailableReplicas}, []int32{1, 1, 1})
}
