package plan

import (
	"context"
	"encoding/json"
	"slices"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// This file runs the real in-place updater on a world, so that a pod in mid-update has the records that it
// would have in a cluster.

// expectSync checks the actions of the next plan, and carries them out.
func (w *world) expectSync(t *testing.T, want actions) {
	t.Helper()
	plan := w.plan()
	expectEqual(t, actionsOf(plan), want)
	w.carryOut(t, plan)
}

// settle lets the kubelets and the controller take turns until no action is due and no update waits for its time.
func (w *world) settle(t *testing.T) {
	t.Helper()
	for range 10 {
		w.runKubelets()
		plan := w.plan()
		w.carryOut(t, plan)
		if len(plan.Actions) > 0 {
			continue
		}
		i := slices.IndexFunc(plan.Waits, func(wait rollout.Wait) bool { return wait.Reason == rollout.WaitForUpdate })
		if i < 0 {
			return
		}
		w.now = plan.Waits[i].Until
	}
	t.Fatalf("the plans never end: %v", actionsOf(w.plan()))
}

// carryOut takes each update as far as it goes without waiting. It replaces the pods that it changes with new objects.
func (w *world) carryOut(t *testing.T, plan Plan) {
	t.Helper()
	updater := inplace.Updater{Pods: fakeCluster{w}, Clock: fakeCluster{w}}
	for _, action := range plan.Actions {
		var err error
		switch action := action.(type) {
		case rollout.StartUpdate:
			_, err = updater.Start(t.Context(), action.Pod, w.decorated(action.Target, ""))
		case rollout.AdvanceUpdate:
			_, err = updater.Advance(t.Context(), action.Pod, w.decorated(action.Target, ""))
		case rollout.AbandonUpdate:
			_, err = updater.Start(t.Context(), action.Pod, w.decorated(action.Target, action.Note))
		default:
			t.Fatalf("%s: %s is not part of an update in place", action.Subject().Name, describeAction(action))
		}
		if err != nil {
			t.Fatalf("%s: %s: %v", action.Subject().Name, describeAction(action), err)
		}
	}
}

// decorated adds to an update's writes what the controller does.
func (w *world) decorated(target inplace.Target, abandonedNote string) inplace.Target {
	target.Decorate = func(pod *corev1.Pod, phase inplace.Phase) {
		HooksOf(w.Set).FollowUpdate(pod, target.Revision, phase, w.now)
		if abandonedNote != "" {
			pod.Annotations[v1alpha1.AbandonedUpdateAnnotation] = abandonedNote
		}
	}
	return target
}

// runKubelets takes a second to run each pod's image, and makes the pods ready whose gates are open.
func (w *world) runKubelets() {
	w.wait(time.Second)
	for _, pod := range w.Pods {
		w.runImage(pod)
		w.setReady(pod, podstate.Is(pod, v1alpha1.InPlaceUpdateReady, corev1.ConditionTrue))
	}
}

func (w *world) runImage(pod *corev1.Pod) {
	image := pod.Spec.Containers[0].Image
	last := podstate.ContainerStatus(pod, "web")
	if last.Image == image {
		return
	}
	next := corev1.ContainerStatus{Name: "web", Image: image, ContainerID: "containerd://" + image, Ready: true}
	next.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(w.now)}
	if last.ContainerID != "" {
		next.RestartCount = last.RestartCount + 1
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{next}
}

// fakeCluster is a world as the updater's pod adapter and clock.
type fakeCluster struct{ *world }

func (c fakeCluster) Now() time.Time                  { return c.now }
func (c fakeCluster) Since(t time.Time) time.Duration { return c.now.Sub(t) }

func (c fakeCluster) Get(_ context.Context, _, name string) (*corev1.Pod, error) {
	return c.pod(name), nil
}

func (c fakeCluster) Patch(
	_ context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string,
) (*corev1.Pod, error) {
	stored := c.pod(pod.Name)
	document, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	document, err = applyPatch(document, patchType, data)
	if err != nil {
		return nil, err
	}
	patched := &corev1.Pod{}
	if err := json.Unmarshal(document, patched); err != nil {
		return nil, err
	}
	if slices.Contains(subresources, "status") {
		patched.Spec = stored.Spec
	} else {
		patched.Status = stored.Status
	}
	c.Pods[c.indexOf(pod.Name)] = patched
	return patched, nil
}

func applyPatch(document []byte, patchType types.PatchType, data []byte) ([]byte, error) {
	if patchType != types.JSONPatchType {
		return strategicpatch.StrategicMergePatch(document, data, corev1.Pod{})
	}
	patch, err := jsonpatch.DecodePatch(data)
	if err != nil {
		return nil, err
	}
	return patch.Apply(document)
}
