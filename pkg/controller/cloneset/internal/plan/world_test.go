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

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Revisions differ in their one container's image: "old", "new" and "third".
const (
	oldRevision   = "web-old"
	newRevision   = "web-new"
	thirdRevision = "web-third"
)

// world is the CloneSet "web" and its pods, on which plans take effect at once.
//
// Its template has been changed from oldRevision to newRevision. Its pods are named web-01, web-02 and so on, and are
// created a second apart. Each runs on a node of its own, such as node-web-01.
type world struct {
	Snapshot
	now      time.Time
	old, new *revision.Revision
	created  int
}

func newWorld(set setBuilder, pods podsBuilder) *world {
	w := &world{now: epoch}
	w.old = w.addRevision(oldRevision)
	w.new = w.addRevision(newRevision)
	w.Update = w.new
	w.Set = &v1alpha1.CloneSet{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: v1alpha1.CloneSetSpec{
			Replicas: new(int32(len(pods))),
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
			Template: *w.new.Template,
		},
		Status: v1alpha1.CloneSetStatus{CurrentRevision: oldRevision},
	}
	w.editSet(set)
	w.addPods(pods)
	return w
}

func templateWithImage(image string) *corev1.PodTemplateSpec {
	return podtemplate.Defaulted(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: image}}},
	})
}

func (w *world) addRevision(name string) *revision.Revision {
	r := &revision.Revision{
		ControllerRevision: &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Revision:   w.History.NextNumber(),
		},
		Template: templateWithImage(strings.TrimPrefix(name, "web-")),
	}
	w.History = w.History.With(r)
	return r
}

// editSet changes the fields that the builder names, and leaves the others.
func (w *world) editSet(edits setBuilder) {
	for _, edit := range edits {
		edit(w.Set)
	}
}

func (w *world) useThirdTemplate() { w.Update = w.addRevision(thirdRevision) }

func (w *world) revertTemplate() {
	w.Update = w.old
	w.Set.Spec.Template = *w.old.Template
	w.Set.Generation++
}

func (w *world) wait(d time.Duration) { w.now = w.now.Add(d) }

// addPods also gives each pod the bound claims that the set's claim templates call for.
func (w *world) addPods(pods podsBuilder) {
	for _, recipe := range pods {
		creation := Creation{Revision: w.History.Named(recipe.revision)}
		pod := w.create(creation)
		for _, claim := range creation.Claims(w.Set, instanceID(pod)) {
			claim.Status.Phase = corev1.ClaimBound
			w.Claims = append(w.Claims, claim)
		}
		w.run(pod, recipe.ready)
		for _, edit := range recipe.edits {
			edit(w, pod)
		}
	}
}

// create adds a pod that no scheduler or kubelet has seen yet.
func (w *world) create(creation Creation) *corev1.Pod {
	w.created++
	w.wait(time.Second)
	pod := creation.Pod(w.Set, fmt.Sprintf("%02d", w.created), w.now)
	pod.UID = types.UID(pod.Name)
	pod.CreationTimestamp = metav1.NewTime(w.now)
	w.Pods = append(w.Pods, pod)
	return pod
}

// run schedules and starts a pod, opens its gates and makes its state Normal.
func (w *world) run(pod *corev1.Pod, ready bool) {
	pod.Spec.NodeName = "node-" + pod.Name
	pod.Status.Phase = corev1.PodRunning
	Upkeep{OpenGates: true, State: v1alpha1.LifecycleStateNormal}.ApplyTo(pod, HooksOf(w.Set), w.now)
	w.setReady(pod, ready)
}

func (w *world) pod(name string) *corev1.Pod { return w.Pods[w.indexOf(name)] }

func (w *world) indexOf(name string) int {
	return slices.IndexFunc(w.Pods, func(pod *corev1.Pod) bool { return pod.Name == name })
}

func (w *world) removePod(name string) {
	i := w.indexOf(name)
	w.Pods = slices.Delete(w.Pods, i, i+1)
}

func (w *world) setCondition(pod *corev1.Pod, conditionType corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: conditionType, Status: corev1.ConditionFalse}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	podstate.SetCondition(pod, condition, w.now)
}

func (w *world) setReady(pod *corev1.Pod, ready bool) { w.setCondition(pod, corev1.PodReady, ready) }

func (w *world) makeAllReady() {
	for _, pod := range w.Pods {
		w.setReady(pod, true)
	}
}

func isReady(pod *corev1.Pod) bool { return podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue) }

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

// keepWaiting has the kubelet report that the pod's container does not run.
func keepWaiting(pod *corev1.Pod, reason string) {
	state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "web", State: state}}
}

func (w *world) plan() Plan { return Make(w.Snapshot, w.now) }

// status is the one that a sync would store now, if none of its writes failed.
func (w *world) status() v1alpha1.CloneSetStatus {
	plan := w.plan()
	return plan.Status(rollout.Failures{})
}

// progressing is that status's Progressing condition.
func (w *world) progressing() *v1alpha1.CloneSetCondition {
	status := w.status()
	return status.Condition(v1alpha1.CloneSetConditionProgressing)
}

// wave counts what was done to pods. Old is oldRevision, and New is any other. Update is in place.
type wave struct {
	CreateOld, CreateNew, Update, DeleteOld, DeleteNew int
}

// apply carries out one plan. An in-place update completes at once, and new or restarted pods are not ready.
func (w *world) apply() (done wave) {
	w.applyAndCount(&done)
	return done
}

func (w *world) applyAndCount(done *wave) {
	count := func(pod *corev1.Pod, ifOld, ifNew *int) {
		if revisionOf(pod) == oldRevision {
			*ifOld++
		} else {
			*ifNew++
		}
	}
	plan := w.plan()
	for _, action := range plan.Actions {
		pod := action.Subject()
		switch action := action.(type) {
		case rollout.Delete, rollout.Recreate:
			w.removePod(pod.Name)
			count(pod, &done.DeleteOld, &done.DeleteNew)
		case rollout.StartUpdate:
			w.completeUpdate(pod, action.Target)
			done.Update++
		case Maintain:
			action.Upkeep.ApplyTo(pod, HooksOf(w.Set), w.now)
		}
	}
	for _, creation := range plan.Creations {
		pod := w.create(creation)
		w.run(pod, false)
		count(pod, &done.CreateOld, &done.CreateNew)
	}
}

func (w *world) completeUpdate(pod *corev1.Pod, target inplace.Target) {
	maps.Copy(pod.Labels, inplace.DefaultRevisionLabels(target.Revision))
	if target.Change.EffectOn(pod, nil).Disturbs() {
		w.setReady(pod, false)
	}
	target.Change.ApplyTo(pod)
	HooksOf(w.Set).FollowUpdate(pod, target.Revision, inplace.PhaseRestarting, w.now)
	HooksOf(w.Set).FollowUpdate(pod, target.Revision, inplace.PhaseIdle, w.now)
}

// nextWave applies plans until nothing more happens without a pod getting ready.
func (w *world) nextWave(t *testing.T) (done wave) {
	t.Helper()
	for range 20 {
		before := done
		w.applyAndCount(&done)
		if done == before {
			return done
		}
	}
	t.Fatalf("the plans never end: %+v", done)
	return done
}

// allWaves runs to the end. Between waves, every pod gets ready.
func (w *world) allWaves(t *testing.T) (waves []wave) {
	t.Helper()
	for range 100 {
		next := w.nextWave(t)
		if next == (wave{}) {
			return waves
		}
		waves = append(waves, next)
		w.wait(time.Second)
		w.makeAllReady()
	}
	t.Fatalf("the rollout never ends: %+v", waves[:10])
	return waves
}

// podsWith names the pods for which the plan has an action of one type, in the plan's order.
func podsWith[A rollout.Action](plan Plan) (names []string) {
	for _, action := range plan.Actions {
		if _, matches := action.(A); matches {
			names = append(names, action.Subject().Name)
		}
	}
	return names
}

// actions describes each pod's action, by the pod's name.
type actions map[string]string

func actionsOf(plan Plan) actions {
	described := actions{}
	for _, action := range plan.Actions {
		described[action.Subject().Name] = describeAction(action)
	}
	return described
}

func describeAction(action rollout.Action) string {
	switch action := action.(type) {
	case rollout.StartUpdate:
		return "start update to " + action.Target.Revision
	case rollout.AdvanceUpdate:
		return "advance update to " + action.Target.Revision
	case rollout.AbandonUpdate:
		return "abandon update, back to " + action.Target.Revision
	case rollout.Recreate:
		return "recreate"
	case rollout.Delete:
		return "delete"
	case Maintain:
		if action.Upkeep.State == "" {
			return "maintain"
		}
		return "enter " + string(action.Upkeep.State)
	default:
		return fmt.Sprintf("%T", action)
	}
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func expectContains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q lacks %q", got, want)
	}
}
