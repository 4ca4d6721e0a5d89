package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// world is a set and its pods, on which plans take effect at once.
type world struct {
	Snapshot
	now      time.Time
	old, new *revision.Revision
	created  int
}

func template(image string) *corev1.PodTemplateSpec {
	return podtemplate.Defaulted(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: image}}},
	})
}

func (w *world) addRevision(name string) *revision.Revision {
	r := &revision.Revision{
		ControllerRevision: &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: "web-" + name}, Revision: w.History.NextNumber()},
		Template:           template(name),
	}
	w.History = w.History.With(r)
	return r
}

// newWorld has a pod for each letter: o is old and n is new; a capital is not ready.
// The spec is words such as "R=5 P=20% U=1 S=0 L=2 InPlaceOnly paused".
func newWorld(spec, pods string) *world {
	w := &world{now: epoch}
	w.old, w.new = w.addRevision("old"), w.addRevision("new")
	w.Update = w.new
	w.Set = &v1alpha1.CloneSet{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: v1alpha1.CloneSetSpec{
			Replicas: new(int32(len(pods))), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}, Template: *w.new.Template,
		},
		Status: v1alpha1.CloneSetStatus{CurrentRevision: w.old.Name},
	}
	w.configure(spec)
	for _, letter := range pods {
		r := map[string]*revision.Revision{"o": w.old, "n": w.new}[strings.ToLower(string(letter))]
		w.run(w.create(Creation{Revision: r}), letter >= 'a')
	}
	return w
}

func (w *world) configure(words string) {
	spec := &w.Set.Spec
	for word := range strings.FieldsSeq(words) {
		key, text, _ := strings.Cut(word, "=")
		value := intstr.Parse(text)
		switch key {
		case "R":
			spec.Replicas = &value.IntVal
		case "P":
			spec.UpdateStrategy.Partition = &value
		case "U":
			spec.UpdateStrategy.MaxUnavailable = &value
		case "S":
			spec.UpdateStrategy.MaxSurge = &value
		case "L":
			spec.ScaleStrategy.MaxUnavailable = &value
		case "minReady":
			spec.MinReadySeconds = value.IntVal
		case "paused":
			spec.UpdateStrategy.Paused = true
		case "specified":
			for _, pod := range w.Pods[:value.IntVal] {
				pod.Labels[v1alpha1.SpecifiedDeleteLabel] = "true"
			}
		default:
			spec.UpdateStrategy.Type = v1alpha1.CloneSetUpdateStrategyType(key)
		}
	}
}

func (w *world) create(c Creation) *corev1.Pod {
	w.created++
	w.now = w.now.Add(time.Second)
	pod := c.Pod(w.Set, fmt.Sprintf("%02d", w.created), w.now)
	pod.UID, pod.CreationTimestamp = types.UID(pod.Name), metav1.NewTime(w.now)
	w.Pods = append(w.Pods, pod)
	return pod
}

func (w *world) setCondition(pod *corev1.Pod, conditionType corev1.PodConditionType, holds bool) {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[holds]
	podstate.SetCondition(pod, corev1.PodCondition{Type: conditionType, Status: status}, w.now)
}

// run makes a pod a running, admitted one.
func (w *world) run(pod *corev1.Pod, ready bool) {
	pod.Spec.NodeName, pod.Status.Phase = "node-"+pod.Name, corev1.PodRunning
	Upkeep{OpenGates: true, State: v1alpha1.LifecycleStateNormal}.ApplyTo(pod, HooksOf(w.Set), w.now)
	w.setCondition(pod, corev1.PodReady, ready)
}

func (w *world) plan() Plan { return Make(w.Snapshot, w.now) }

func side(pod *corev1.Pod) string { return pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] }

// apply carries out one plan and returns what it did, in words such as "+new" and "-old".
func (w *world) apply() (done []string) {
	plan := w.plan()
	for _, action := range plan.Actions {
		pod := action.Subject()
		switch action := action.(type) {
		case rollout.Delete, rollout.Recreate:
			done = append(done, "-"+side(pod))
			w.Pods = slices.DeleteFunc(w.Pods, func(other *corev1.Pod) bool { return other == pod })
		case rollout.StartUpdate:
			done = append(done, "update")
			maps.Copy(pod.Labels, inplace.DefaultRevisionLabels(action.Target.Revision))
			w.setCondition(pod, corev1.PodReady, !action.Target.Change.EffectOn(pod, nil).Disturbs() && podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue))
			action.Target.Change.ApplyTo(pod)
			HooksOf(w.Set).FollowUpdate(pod, action.Target.Revision, inplace.PhaseRestarting, w.now)
			HooksOf(w.Set).FollowUpdate(pod, action.Target.Revision, inplace.PhaseIdle, w.now)
		case Maintain:
			action.Upkeep.ApplyTo(pod, HooksOf(w.Set), w.now)
		}
	}
	for _, creation := range plan.Creations {
		pod := w.create(creation)
		w.run(pod, false)
		done = append(done, "+"+side(pod))
	}
	return done
}

// wave applies plans until nothing happens without a pod getting ready, and sums them up.
func (w *world) wave(t *testing.T) string {
	t.Helper()
	counts := map[string]int{}
	for pass, done := 0, w.apply(); len(done) > 0; pass, done = pass+1, w.apply() {
		if pass > 20 {
			t.Fatalf("the plans never end: %v", counts)
		}
		for _, word := range done {
			counts[word]++
		}
	}
	var words []string
	for _, word := range []string{"+old", "+new", "update", "-old", "-new"} {
		if counts[word] > 0 {
			words = append(words, fmt.Sprint(word, "×", counts[word]))
		}
	}
	return strings.Join(words, " ")
}

// waves runs to the end. Between waves, every pod gets ready.
func (w *world) waves(t *testing.T) (waves []string) {
	t.Helper()
	for wave := w.wave(t); wave != ""; wave = w.wave(t) {
		if waves = append(waves, wave); len(waves) > 100 {
			t.Fatalf("the rollout never ends: %v", waves[:10])
		}
		w.now = w.now.Add(time.Second)
		for _, pod := range w.Pods {
			w.setCondition(pod, corev1.PodReady, true)
		}
	}
	return waves
}

const (
	verbDelete        = "rollout.Delete"
	verbUpdateInPlace = "rollout.StartUpdate"
	verbMaintain      = "plan.Maintain"
)

// affected lists the pods that the plan's actions with this verb are about.
func affected(plan Plan, verb string) (names []string) {
	for _, action := range plan.Actions {
		if fmt.Sprintf("%T", action) == verb {
			names = append(names, strings.TrimPrefix(action.Subject().Name, "web-"))
		}
	}
	return names
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
