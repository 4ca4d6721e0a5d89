package rollout_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const minReady = time.Minute

// world is a workload of no particular kind, whose image has changed from "old" to "new".
type world struct {
	workload rollout.Workload
	goal     *rollout.Goal
	old, new *revision.Revision
	objects  []*corev1.Pod
}

// podEdit makes a pod something other than old and available.
type podEdit func(*world, *corev1.Pod)

func available(*world, *corev1.Pod) {}

// justReady has been ready for 20 of its 60 minReadySeconds.
func justReady(_ *world, pod *corev1.Pod) {
	pod.Status.Conditions[0].LastTransitionTime = metav1.NewTime(now.Add(-20 * time.Second))
}

func down(_ *world, pod *corev1.Pod) { pod.Status.Conditions[0].Status = corev1.ConditionFalse }

// inHook still serves, although an earlier plan has charged for it.
func inHook(_ *world, pod *corev1.Pod) {
	pod.Labels[v1alpha1.LifecycleStateLabel] = string(v1alpha1.LifecycleStatePreparingUpdate)
}

func leaving(_ *world, pod *corev1.Pod) {
	pod.Labels[v1alpha1.LifecycleStateLabel] = string(v1alpha1.LifecycleStatePreparingDelete)
}

// updatingInService has an update under way that needs no drain.
func updatingInService(_ *world, pod *corev1.Pod) {
	pod.Status.Conditions[1].Reason = "UpdatingInService"
}

func updated(w *world, pod *corev1.Pod) {
	pod.Labels = inplace.DefaultRevisionLabels(w.new.Name)
	pod.Spec.Containers[0].Image = "new"
}

func updatedAndDown(w *world, pod *corev1.Pod) {
	updated(w, pod)
	down(w, pod)
}

// newWorld has a pod for each edit, named db-0, db-1 and so on, and wants that many.
func newWorld(maxUnavailable int, pods ...podEdit) *world {
	w := &world{old: newRevision(1, "old"), new: newRevision(2, "new")}
	limits := rollout.Limits{Replicas: len(pods), MaxUnavailable: maxUnavailable, MinReady: minReady}
	w.workload = rollout.Workload{
		Now:       now,
		Revisions: rollout.Revisions{History: revision.NewHistory(w.old, w.new), Template: w.new, Stable: w.old},
		Limits:    limits,
		Inquiry:   rollout.NewInquiry(rollout.Admission{}),
		Diffs:     rollout.Diffs{},
	}
	w.goal = &rollout.Goal{Target: w.new, Limits: limits, Strategy: rollout.InPlaceIfPossible}
	for i, edit := range pods {
		pod := newAvailablePod(fmt.Sprint("db-", i), w.old)
		edit(w, pod)
		w.objects = append(w.objects, pod)
	}
	return w
}

func availablePods(count int) []podEdit { return slices.Repeat([]podEdit{available}, count) }

func newRevision(number int64, image string) *revision.Revision {
	return &revision.Revision{
		ControllerRevision: &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{Name: "db-" + image},
			Revision:   number,
		},
		Template: podtemplate.Defaulted(&corev1.PodTemplateSpec{
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: image}}},
		}),
	}
}

// newAvailablePod has no owner, instance ID or lifecycle state.
func newAvailablePod(name string, r *revision.Revision) *corev1.Pod {
	longAgo := metav1.NewTime(now.Add(-time.Hour))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: inplace.DefaultRevisionLabels(r.Name)},
		Spec:       *r.Template.Spec.DeepCopy(),
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning,
			Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: longAgo},
				{Type: v1alpha1.InPlaceUpdateReady, Status: corev1.ConditionTrue, LastTransitionTime: longAgo},
			},
		},
	}
	pod.Spec.NodeName = "node"
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
	return pod
}

func (w *world) newBuilder() (*rollout.Builder, rollout.Pods) {
	pods := w.workload.Classify(w.objects)
	return rollout.NewBuilder(w.goal, pods, now), pods
}

// byPod maps pods' names to their actions' types, or to their waits' reasons.
type byPod map[string]string

func actionsOf(b *rollout.Builder) byPod {
	actions := byPod{}
	for _, action := range b.Actions() {
		actions[action.Subject().Name] += reflect.TypeOf(action).Name()
	}
	return actions
}

func waitsOf(b *rollout.Builder) byPod {
	waits := byPod{}
	for _, wait := range b.Waits() {
		waits[wait.Pod.Name] += wait.Reason
	}
	return waits
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
