package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/internal/lifecycle"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
)

const (
	anyUpdateMark = "example.com/hold-update"
	anyDeleteMark = "example.com/hold-delete"
)

// A history of the simulator needs many steps to bring two unusual pods together, so it
// finds one such meeting in 100,000 runs. This test draws each pod's state directly. It
// allows states that no history may reach, since a plan should be safe in those too.
func TestAnySnapshotGivesASafePlan(t *testing.T) {
	for seed := range uint64(10_000) {
		expectSafePlan(t, seed)
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(expectSafePlan)
}

func expectSafePlan(t *testing.T, seed uint64) {
	w, description := anyWorld(seed)
	plan := w.plan()
	flaw := w.flawOf(&plan)
	if flaw != "" {
		t.Fatalf("seed %d: %s\n%s\n%s", seed, flaw, description, describeActions(&plan))
	}
}

// choices draws words, and remembers them for the failure message.
type choices struct {
	random *rand.Rand
	drawn  []string
}

// of returns one of the words. A "-" stands for none.
func (c *choices) of(words string) string {
	list := strings.Fields(words)
	word := list[c.random.IntN(len(list))]
	if word == "-" {
		return ""
	}
	c.drawn = append(c.drawn, word)
	return word
}

func anyWorld(seed uint64) (w *world, description string) {
	c := &choices{random: rand.New(rand.NewPCG(seed, 0))}
	w = newWorld("", "")
	for _, words := range []string{
		"R=2 R=3 R=1 R=4", "U=1 U=0 U=2", "S=0 S=1 S=2", "P=0 P=1 P=2 P=100%", "- - - paused", "- minReady=60",
		"InPlaceIfPossible ReCreate InPlaceIfPossible InPlaceOnly OnDelete",
	} {
		w.configure(c.of(words))
	}
	revisions := map[string]*revision.Revision{"old": w.old, "new": w.new, "other": w.addRevision("other")}
	w.anyChange(c)
	w.anyRollback(c)
	w.Set.Spec.Lifecycle = &v1alpha1.Lifecycle{
		InPlaceUpdate: anyHook(c.of("- updateHook updateHookNotReady"), anyUpdateMark),
		PreDelete:     anyHook(c.of("- deleteHook deleteHookNotReady"), anyDeleteMark),
	}
	for range 1 + c.random.IntN(6) {
		c.drawn = append(c.drawn, fmt.Sprintf("\nweb-%02d:", w.created+1))
		w.anyPod(c, revisions[c.of("old new old new other")])
	}
	return w, strings.Join(c.drawn, " ")
}

func (w *world) anyChange(c *choices) {
	change := c.of("image image resize args label")
	for i, r := range w.History {
		container := &r.Template.Spec.Containers[0]
		if change != "image" {
			container.Image = "same"
		}
		switch change {
		case "resize":
			container.Resources.Requests = corev1.ResourceList{
				corev1.ResourceCPU: *resource.NewQuantity(int64(i+1), resource.DecimalSI),
			}
		case "args":
			container.Args = []string{r.Name}
		case "label":
			r.Template.Labels["version"] = r.Name
		}
	}
}

func (w *world) anyRollback(c *choices) {
	switch c.of("- - reverted partitionRollback autoRollback") {
	case "reverted":
		w.Set.Status.CurrentRevision = w.new.Name
	case "partitionRollback":
		metav1.SetMetaDataAnnotation(&w.Set.ObjectMeta, v1alpha1.PartitionRollbackAnnotation, "true")
	case "autoRollback":
		metav1.SetMetaDataAnnotation(&w.Set.ObjectMeta, v1alpha1.AutoRollbackAnnotation, "true")
		w.Set.Spec.ProgressDeadlineSeconds = new(int32(20))
		w.Set.Status.RolledBackRevision = w.new.Name
	}
}

func anyHook(word, mark string) *v1alpha1.LifecycleHook {
	if word == "" {
		return nil
	}
	return &v1alpha1.LifecycleHook{
		LabelsHandler:   map[string]string{mark: "true"},
		MarkPodNotReady: strings.HasSuffix(word, "NotReady"),
	}
}

func (w *world) anyPod(c *choices, r *revision.Revision) {
	pod := w.create(Creation{Revision: r, Surge: c.of("- - - - surge") != ""})
	health := c.of("available available ready down")
	w.run(pod, health != "down")
	if health == "available" {
		podstate.Condition(pod, corev1.PodReady).LastTransitionTime = metav1.NewTime(epoch.Add(-time.Hour))
	}
	for _, label := range []string{
		c.of("- " + anyUpdateMark), c.of("- " + anyDeleteMark), c.of("- - - " + v1alpha1.SpecifiedDeleteLabel),
	} {
		if label != "" {
			pod.Labels[label] = "true"
		}
	}

	state := v1alpha1.LifecycleState(
		c.of(
			"Normal Normal Normal Normal PreparingDelete PreparingUpdate PreparingUpdate Updating Updated PreparingNormal",
		),
	)
	// The hooks may have been edited since the pod entered its state.
	earlier := lifecycle.Hooks{}
	if c.of("- - heldNotReady") != "" {
		notReady := &v1alpha1.LifecycleHook{MarkPodNotReady: true}
		earlier = lifecycle.Hooks{InPlaceUpdate: notReady, PreDelete: notReady}
	}
	earlier.Enter(pod, state, w.now)
	if state != v1alpha1.LifecycleStateUpdating {
		return
	}
	gate := podstate.Condition(pod, v1alpha1.InPlaceUpdateReady)
	if c.of("drained inService") == "drained" {
		gate.Status = corev1.ConditionFalse
	} else {
		gate.Reason = "UpdatingInService"
	}
}

// undisturbed reports whether nothing that Berth has done keeps a pod from serving.
func undisturbed(pod *corev1.Pod) bool {
	gate := podstate.Condition(pod, v1alpha1.InPlaceUpdateReady)
	gatesOpen := gate.Status == corev1.ConditionTrue && gate.Reason == "" &&
		podstate.Is(pod, v1alpha1.KruisePodReady, corev1.ConditionTrue)
	return gatesOpen && lifecycle.StateOf(pod) != v1alpha1.LifecycleStatePreparingDelete
}

// afterAction returns the pod as the action leaves it, or nil if it stops or disturbs its containers.
func (w *world) afterAction(action rollout.Action) *corev1.Pod {
	pod := action.Subject().DeepCopy()
	disturbs := isDeletion(action)
	switch action := action.(type) {
	case Maintain:
		action.Upkeep.ApplyTo(pod, HooksOf(w.Set), w.now)
	case rollout.StartUpdate:
		disturbs = action.Target.Change.EffectOn(pod, action.Target.Template).Disturbs()
	case rollout.AbandonUpdate:
		disturbs = action.Target.Change.EffectOn(pod, action.Target.Template).Disturbs()
	}
	if disturbs {
		return nil
	}
	return pod
}

// isConditional reports whether the action fails if its pod has become ready since it was read.
func isConditional(action rollout.Action) bool {
	switch action := action.(type) {
	case Maintain:
		return action.OnlyIfUnchanged
	case rollout.Delete:
		return action.OnlyIfUnchanged
	case rollout.Recreate:
		return action.OnlyIfUnchanged
	case rollout.StartUpdate, rollout.AbandonUpdate:
		return true // the updater sets its own preconditions
	default:
		return false
	}
}

// flawOf says which promise the plan could break, or "". Any action may fail, so none
// may rely on another to bring a pod back.
func (w *world) flawOf(plan *Plan) string {
	limits := resolveLimits(&w.Set.Spec)
	after := map[*corev1.Pod]*corev1.Pod{}
	for _, action := range plan.Actions {
		if _, repeated := after[action.Subject()]; repeated {
			return action.Subject().Name + " has two actions"
		}
		result := w.afterAction(action)
		after[action.Subject()] = result

		takes := undisturbed(action.Subject()) && (result == nil || !undisturbed(result))
		if takes && !isConditional(action) && !podstate.Is(action.Subject(), corev1.PodReady, corev1.ConditionTrue) {
			return action.Subject().Name + " is taken even if it has become ready since"
		}
	}

	inService := func(pod *corev1.Pod) bool {
		return pod != nil && undisturbed(pod) && podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue)
	}
	available := func(pod *corev1.Pod) bool {
		return inService(pod) && lifecycle.StateOf(pod) == v1alpha1.LifecycleStateNormal &&
			w.now.Sub(podstate.Condition(pod, corev1.PodReady).LastTransitionTime.Time) >= limits.MinReady
	}
	floor := limits.Replicas - limits.MaxUnavailable
	if left := w.leftAfterTaking(after, inService); left < floor {
		return fmt.Sprintf("%d pods stay in service, and %d must", left, floor)
	}
	if left := w.leftAfterTaking(after, available); left < floor {
		return fmt.Sprintf("%d pods stay available, and %d must", left, floor)
	}
	if pods := len(w.Pods) + len(plan.Creations); len(plan.Creations) > 0 && pods > limits.Replicas+limits.MaxSurge {
		return fmt.Sprintf("%d pods would run", pods)
	}
	return ""
}

// leftAfterTaking counts the pods that match before and after their actions. If no action takes one, any number will do.
func (w *world) leftAfterTaking(after map[*corev1.Pod]*corev1.Pod, matches func(*corev1.Pod) bool) int {
	left, taken := 0, 0
	for _, pod := range w.Pods {
		result, hasAction := after[pod]
		if matches(pod) && hasAction && !matches(result) {
			taken++
		} else if matches(pod) {
			left++
		}
	}
	if taken == 0 {
		return math.MaxInt
	}
	return left
}

func describeActions(plan *Plan) string {
	text := fmt.Sprint(len(plan.Creations), " creations")
	for _, action := range plan.Actions {
		text += fmt.Sprintf("; %T %s", action, action.Subject().Name)
	}
	return text
}
