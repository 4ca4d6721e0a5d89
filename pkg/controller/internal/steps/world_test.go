package steps

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

// world is a workload of four pods, web-0 to web-3, on the revision web-v1. Its template has just changed to web-v2.
type world struct {
	*testing.T
	snapshot Snapshot
	history  revision.History
	template string
	replicas int
	pods     []*corev1.Pod
	now      time.Time
	// queries are those of the last sync, and goal is its goal.
	queries []Query
	goal    *rollout.Goal
}

type step = berthv1alpha1.RolloutStep

func pods(count string) intstr.IntOrString { return intstr.Parse(count) }

func newWorld(t *testing.T, steps ...step) *world {
	w := &world{T: t, template: "web-v1", replicas: 4, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.snapshot.Policy = &berthv1alpha1.RolloutPolicySpec{Steps: steps}
	w.snapshot.State = &berthv1alpha1.RolloutState{}
	for _, name := range []string{"web-v1", "web-v2", "web-v3"} {
		object := &appsv1.ControllerRevision{Revision: w.history.NextNumber()}
		object.Name = name
		w.history = w.history.With(&revision.Revision{ControllerRevision: object, Template: &corev1.PodTemplateSpec{}})
	}
	for i := range w.replicas {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i), Labels: map[string]string{}}}
		pod.Spec.Containers = []corev1.Container{{Name: "web"}}
		pod.Status.Phase = corev1.PodRunning
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "web"}}
		w.pods = append(w.pods, pod)
		w.update(i, "web-v1")
	}
	w.settle()
	w.template = "web-v2"
	return w
}

func (w *world) withCheck(failureLimit int32) *world {
	query := berthv1alpha1.PrometheusCheck{
		Query: "${canaryPods} ${stablePods} ${elapsed}", Max: "1", Interval: "10s", FailureLimit: failureLimit,
	}
	w.snapshot.Policy.Checks = []berthv1alpha1.Check{{Name: "errors", Prometheus: query}}
	return w
}

// update leaves a pod ready on a revision.
func (w *world) update(pod int, revision string) {
	w.pods[pod].Labels[appsv1.ControllerRevisionHashLabelKey] = revision
	w.pods[pod].Annotations = nil
	w.setReady(pod, corev1.ConditionTrue)
}

func (w *world) setReady(pod int, status corev1.ConditionStatus) {
	for _, condition := range []corev1.PodConditionType{corev1.PodReady, corev1.ContainersReady} {
		podstate.SetCondition(w.pods[pod], corev1.PodCondition{Type: condition, Status: status}, w.now)
	}
}

// sync stores the record and the pods' marks.
func (w *world) sync() {
	workload := rollout.Workload{
		Now:       w.now,
		Revisions: rollout.Revisions{History: w.history, Template: w.history.Named(w.template)},
		Options:   rollout.Options{Policy: "careful", NamesPolicy: true},
		Inquiry:   rollout.NewInquiry(rollout.Admission{}),
	}
	classified := workload.Classify(w.pods)
	c := Follow(w.snapshot, Workload{
		Workload: &workload,
		Template: &corev1.PodTemplateSpec{},
		Pods:     classified,
		Replicas: w.replicas,
		Patience: 10 * time.Minute,
	})
	w.goal = c.Limit(rollout.Goal{Target: workload.Revisions.Template, Limits: rollout.Limits{Replicas: w.replicas}})
	w.queries = c.Queries()

	b := rollout.NewBuilder(w.goal, classified, w.now)
	c.MarkPods(b, classified)
	for _, action := range b.Actions() {
		mark := action.(rollout.Mark)
		mark.Pod.Labels[berthv1alpha1.TrackLabel] = mark.Track
		mark.Pod.Annotations = map[string]string{berthv1alpha1.CanaryAnnotation: mark.Canary}
	}
	state := w.snapshot.State.DeepCopy()
	state.ResourceVersion += "1"
	state.Status.Replicas = int32(len(w.pods))
	state.Status.Canary = c.Status()
	w.snapshot.State = state
}

// settle syncs until nothing follows from the last write.
func (w *world) settle() {
	for range 4 {
		w.sync()
	}
}

func (w *world) wait(duration time.Duration) {
	w.now = w.now.Add(duration)
	w.settle()
}

// reach has the first pods updated, and the step's clock started.
func (w *world) reach(count int) *world {
	w.settle()
	for i := range count {
		if w.pods[i].Labels[appsv1.ControllerRevisionHashLabelKey] != w.template {
			w.update(i, w.template)
		}
	}
	w.settle()
	w.wait(time.Second)
	return w
}

// answer waits for the check's next query, and answers it.
func (w *world) answer(values ...float64) {
	w.Helper()
	for waited := 0; len(w.queries) == 0; waited++ {
		if waited > 10 {
			w.Fatal("no query is sent")
		}
		w.wait(time.Second)
	}
	w.snapshot.Answers = map[string]Answer{"errors": {ID: w.queries[0].ID, SentAt: w.now, Values: values}}
	w.settle()
}

func (w *world) record() *record { return w.snapshot.State.Status.Canary }

func (w *world) decide(action berthv1alpha1.DecisionAction) {
	w.snapshot.State.Spec.Decision = &berthv1alpha1.Decision{Action: action, Run: w.record().Run, Step: w.record().Step}
	w.settle()
}

func (w *world) expectAt(step int32, phase berthv1alpha1.CanaryPhase) {
	w.Helper()
	if r := w.record(); r.Step != step || r.Phase != phase {
		w.Fatalf("want %s at step %d, got %+v", phase, step, r)
	}
}

func (w *world) expectGoal(target string, keepOld int) {
	w.Helper()
	if w.goal.Target.Name != target || w.goal.KeepOld != keepOld {
		w.Fatalf("want all but %d pods on %s, got all but %d on %s",
			keepOld, target, w.goal.KeepOld, w.goal.Target.Name)
	}
}
