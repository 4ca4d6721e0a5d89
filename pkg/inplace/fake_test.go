package inplace

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// rig is one pod on an API server of its own, with a kubelet that the test plays.
type rig struct {
	*testing.T
	Updater
	clock       *clocktesting.FakeClock
	pod         *corev1.Pod
	target      Target
	writes      int
	resizeError error
}

func templateOf(image string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"version": image}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
	}
}

// newRig has a serving pod of image "a".
func newRig(t *testing.T) *rig {
	template := templateOf("a")
	r := &rig{T: t, clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 900e6, time.UTC)), target: Target{Template: templateOf("a")}}
	r.Updater = Updater{Pods: r, Clock: r.clock}
	r.pod = &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	r.pod.Name, r.pod.UID, r.pod.ResourceVersion, r.pod.Generation = "pod", "uid", "1", 1
	r.pod.Spec.NodeName, r.pod.Spec.ReadinessGates = "node", []corev1.PodReadinessGate{{ConditionType: gate}}
	r.report("x", "a")
	r.setCondition(gate, corev1.ConditionTrue)
	r.setCondition(corev1.PodReady, corev1.ConditionTrue)
	return r
}

func (r *rig) Get(context.Context, string, string) (*corev1.Pod, error) { return r.pod, nil }

func (r *rig) Patch(_ context.Context, pod *corev1.Pod, patchType types.PatchType, data []byte, subresources ...string) (*corev1.Pod, error) {
	document, err := json.Marshal(r.pod)
	r.must(err)
	if patchType == types.JSONPatchType {
		patch, err := jsonpatch.DecodePatch(data)
		r.must(err)
		if document, err = patch.Apply(document); err != nil {
			return nil, errChanged(pod)
		}
	} else {
		document, err = strategicpatch.StrategicMergePatch(document, data, corev1.Pod{})
		r.must(err)
	}
	patched := &corev1.Pod{}
	r.must(json.Unmarshal(document, patched))
	if patched.ResourceVersion != r.pod.ResourceVersion {
		return nil, errChanged(pod)
	}
	if slices.Equal(subresources, []string{"resize"}) {
		if r.resizeError != nil {
			return nil, r.resizeError
		}
		patched.ObjectMeta, patched.Status = r.pod.ObjectMeta, r.pod.Status
		patched.Generation++
	} else if len(subresources) > 0 {
		patched.Spec = r.pod.Spec
	} else if patched.Status = r.pod.Status; patched.Spec.Containers[0].Image != r.image() {
		patched.Generation++
	}
	r.writes++
	r.change(func(pod *corev1.Pod) { *pod = *patched })
	return r.pod, nil
}

// change stores a new version, as another writer would.
func (r *rig) change(edit func(*corev1.Pod)) {
	version, _ := strconv.Atoi(r.pod.ResourceVersion)
	r.pod = r.pod.DeepCopy()
	edit(r.pod)
	r.pod.ResourceVersion = fmt.Sprint(version + 1)
}

func (r *rig) setCondition(conditionType corev1.PodConditionType, status corev1.ConditionStatus) {
	r.change(func(pod *corev1.Pod) {
		podstate.SetCondition(pod, corev1.PodCondition{Type: conditionType, Status: status}, r.clock.Now().Truncate(time.Second))
	})
}

// report is the kubelet, having seen the latest spec, showing this instance as running.
func (r *rig) report(id, image string) {
	r.change(func(pod *corev1.Pod) {
		pod.Status.ObservedGeneration = pod.Generation
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "app", ContainerID: id, Image: image,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(r.clock.Now())}},
		}}
	})
}

func (r *rig) image() string { return r.pod.Spec.Containers[0].Image }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) aim(image string, grace time.Duration) {
	r.Helper()
	change, err := r.Policy.Diff(r.target.Template, templateOf(image))
	r.must(err)
	r.target = Target{Revision: "set-" + image, Template: templateOf(image), Change: change, GracePeriod: grace}
}

// startEdit starts the update to an edited copy of the template.
func (r *rig) startEdit(edit func(*corev1.PodTemplateSpec), grace time.Duration) Progress {
	r.Helper()
	to := r.target.Template.DeepCopy()
	edit(to)
	change, err := r.Policy.Diff(r.target.Template, to)
	r.must(err)
	r.target = Target{Revision: r.target.Revision + "x", Template: to, Change: change, GracePeriod: grace, NoDrain: r.target.NoDrain}
	result, err := r.Start(r.Context(), r.pod, r.target)
	r.must(err)
	return result.Progress
}

// prepare edits the template and the pod alike.
func (r *rig) prepare(edit func(*corev1.PodSpec)) {
	edit(&r.target.Template.Spec)
	r.change(func(pod *corev1.Pod) { edit(&pod.Spec) })
}

func (r *rig) start(image string, grace time.Duration) Progress {
	r.Helper()
	r.aim(image, grace)
	result, err := r.Start(r.Context(), r.pod, r.target)
	r.must(err)
	return result.Progress
}

// expect advances the update and checks where that leaves it.
func (r *rig) expect(phase Phase, image string) Progress {
	r.Helper()
	due, writes := r.Policy.Inspect(r.pod, r.target, r.clock.Now()).Due, r.writes
	result, err := r.Advance(r.Context(), r.pod, r.target)
	r.must(err)
	open := !underWay(r.pod)
	if result.Phase != phase || r.image() != image || open != (phase == PhaseIdle) || due != (r.writes > writes) {
		r.Fatalf("want %s with image %s, got %s with %s; gate open %v, due %v, annotations %v", phase, image, result.Phase, r.image(), open, due, r.pod.Annotations)
	}
	return result.Progress
}
