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
		t.Fatalf("seed %d: %s\n%s\n%d creations and %v", seed, flaw, description, len(plan.Creations), actionsOf(plan))
	}
}

// choices draws values, and remembers them for the failure message.
type choices struct {
	random *rand.Rand
	drawn  strings.Builder
}

// draw returns one of the values. To repeat a value makes it likelier.
func draw[T any](c *choices, name string, values ...T) T {
	value := values[c.random.IntN(len(values))]
	fmt.Fprintf(&c.drawn, " %s=%v", name, value)
	return value
}

// oneIn is true once in so many draws.
func (c *choices) oneIn(draws int, name string) bool {
	happens := c.random.IntN(draws) == draws-1
	if happens {
		c.drawn.WriteString(" " + name)
	}
	return happens
}

func anyWorld(seed uint64) (w *world, description string) {
	c := &choices{random: rand.New(rand.NewPCG(seed, 0))}
	w = newWorld(anySet(c), noPods)
	const otherRevision = "web-other"
	w.addRevision(otherRevision)
	w.anyChange(c)
	w.anyRollback(c)
	w.Set.Spec.Lifecycle = &v1alpha1.Lifecycle{
		InPlaceUpdate: anyHook(c, "updateHook", anyUpdateMark),
		PreDelete:     anyHook(c, "preDeleteHook", anyDeleteMark),
	}
	for range 1 + c.random.IntN(6) {
		fmt.Fprintf(&c.drawn, "\nweb-%02d:", w.created+1)
		name := draw(c, "revision", oldRevision, newRevision, oldRevision, newRevision, otherRevision)
		pod := w.anyPod(c, w.History.Named(name))
		w.anyState(c, pod)
	}
	return w, c.drawn.String()
}

func anySet(c *choices) setBuilder {
	set := cloneSet().
		Replicas(draw(c, "replicas", 2, 3, 1, 4)).
		MaxUnavailable(draw(c, "maxUnavailable", 1, 0, 2)).
		MaxSurge(draw(c, "maxSurge", 0, 1, 2)).
		Partition(draw(c, "partition", "0", "1", "2", "100%"))
	if c.oneIn(4, "paused") {
		set = set.Paused()
	}
	set = set.MinReadySeconds(draw[int32](c, "minReadySeconds", 0, 60))
	return set.Strategy(draw[v1alpha1.CloneSetUpdateStrategyType](c, "strategy",
		"InPlaceIfPossible", "ReCreate", "InPlaceIfPossible", "InPlaceOnly", "OnDelete"))
}

// anyChange chooses the one thing in which the revisions differ.
func (w *world) anyChange(c *choices) {
	change := draw(c, "change", "image", "image", "resize", "args", "label")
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
	switch draw(c, "rollback", "none", "none", "revert", "partition", "automatic") {
	case "revert":
		w.Set.Status.CurrentRevision = newRevision
	case "partition":
		w.editSet(cloneSet().PartitionRollback())
	case "automatic":
		w.editSet(cloneSet().AutoRollback().ProgressDeadlineSeconds(20))
		w.Set.Status.RolledBackRevision = newRevision
	}
}

func anyHook(c *choices, name, mark string) *v1alpha1.LifecycleHook {
	variant := draw(c, name, "none", "plain", "markPodNotReady")
	if variant == "none" {
		return nil
	}
	return &v1alpha1.LifecycleHook{
		LabelsHandler:   map[string]string{mark: "true"},
		MarkPodNotReady: variant == "markPodNotReady",
	}
}

func (w *world) anyPod(c *choices, r *revision.Revision) *corev1.Pod {
	pod := w.create(Creation{Revision: r, Surge: c.oneIn(5, "surge")})
	health := draw(c, "health", "available", "available", "ready", "down")
	w.run(pod, health != "down")
	if health == "available" {
		podstate.Condition(pod, corev1.PodReady).LastTransitionTime = metav1.NewTime(epoch.Add(-time.Hour))
	}
	labelOneIn := func(draws int, label string) {
		if c.oneIn(draws, label) {
			pod.Labels[label] = "true"
		}
	}
	labelOneIn(2, anyUpdateMark)
	labelOneIn(2, anyDeleteMark)
	labelOneIn(4, v1alpha1.SpecifiedDeleteLabel)
	return pod
}

func (w *world) anyState(c *choices, pod *corev1.Pod) {
	state := draw[v1alpha1.LifecycleState](c, "state",
		"Normal", "Normal", "Normal", "Normal",
		"PreparingDelete", "PreparingUpdate", "PreparingUpdate", "Updating", "Updated", "PreparingNormal")

	// The hooks may have been edited since the pod entered its state.
	var earlierHooks lifecycle.Hooks
	if c.oneIn(3, "heldNotReady") {
		notReady := &v1alpha1.LifecycleHook{MarkPodNotReady: true}
		earlierHooks = lifecycle.Hooks{InPlaceUpdate: notReady, PreDelete: notReady}
	}
	earlierHooks.Enter(pod, state, w.now)
	if state != v1alpha1.LifecycleStateUpdating {
		return
	}
	gate := podstate.Condition(pod, v1alpha1.InPlaceUpdateReady)
	if c.oneIn(2, "updatingInService") {
		gate.Reason = "UpdatingInService"
	} else {
		gate.Status = corev1.ConditionFalse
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
	disturbs := false
	switch action := action.(type) {
	case rollout.Delete, rollout.Recreate:
		disturbs = true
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
	after := map[*corev1.Pod]*corev1.Pod{}
	for _, action := range plan.Actions {
		pod := action.Subject()
		if _, repeated := after[pod]; repeated {
			return pod.Name + " has two actions"
		}
		result := w.afterAction(action)
		after[pod] = result

		takes := undisturbed(pod) && (result == nil || !undisturbed(result))
		if takes && !isConditional(action) && !isReady(pod) {
			return pod.Name + " is taken even if it has become ready since"
		}
	}
	return w.brokenLimit(after, len(plan.Creations))
}

// brokenLimit says how the actions and creations exceed maxUnavailable or maxSurge, or "".
func (w *world) brokenLimit(after map[*corev1.Pod]*corev1.Pod, creations int) string {
	limits := resolveLimits(&w.Set.Spec)
	inService := func(pod *corev1.Pod) bool { return pod != nil && undisturbed(pod) && isReady(pod) }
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
	if pods := len(w.Pods) + creations; creations > 0 && pods > limits.Replicas+limits.MaxSurge {
		return fmt.Sprintf("%d pods would run", pods)
	}
	return ""
}

// leftAfterTaking counts the pods that match before and after their actions.
// If no action takes one, any number will do.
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
