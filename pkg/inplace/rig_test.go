package inplace

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-project/berth/internal/pod/podstate"
)

const noGrace time.Duration = 0

// rig is one pod on an API server of its own, with a kubelet that the test plays.
type rig struct {
	*testing.T
	Updater
	clock *clocktesting.FakeClock
	// pod is the stored one.
	pod    *corev1.Pod
	target Target
	writes int
	// resizeError is the API server's answer to any resize, if not nil.
	resizeError error
}

// newRig has a serving pod, whose container app runs image "a" as the instance "first".
func newRig(t *testing.T) *rig {
	template := templateOf("a")
	template.Spec.NodeName = "node"
	template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
	r := &rig{
		T:      t,
		clock:  clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 900e6, time.UTC)),
		target: Target{Template: templateOf("a")},
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name:            "pod",
				UID:             "uid",
				ResourceVersion: "1",
				Generation:      1,
				Labels:          template.Labels,
			},
			Spec: template.Spec,
		},
	}
	r.Updater = r.updaterWith(r)
	r.report("first", "a")
	r.setCondition(gate, corev1.ConditionTrue)
	r.setCondition(corev1.PodReady, corev1.ConditionTrue)
	return r
}

// newResizeRig is newRig with a request of 1 CPU.
func newResizeRig(t *testing.T) *rig {
	r := newRig(t)
	r.given(func(spec *corev1.PodSpec) { spec.Containers[0].Resources = requesting("1") })
	return r
}

func (r *rig) updaterWith(pods PodAdapter) Updater {
	return Updater{
		Pods:  pods,
		Clock: r.clock,
	}
}

// given edits the template and the pod alike.
func (r *rig) given(edit func(*corev1.PodSpec)) {
	edit(&r.target.Template.Spec)
	r.change(func(pod *corev1.Pod) { edit(&pod.Spec) })
}

func (r *rig) image() string { return r.pod.Spec.Containers[0].Image }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// aimAt makes a revision the target, without starting the update.
func (r *rig) aimAt(revision string, template *corev1.PodTemplateSpec, grace time.Duration) {
	r.Helper()
	change, err := r.Policy.Diff(r.target.Template, template)
	r.must(err)
	r.target = Target{
		Revision:    revision,
		Template:    template,
		Change:      change,
		GracePeriod: grace,
		NoDrain:     r.target.NoDrain,
	}
}

// aim makes templateOf(image) the target, as the revision set-<image>.
func (r *rig) aim(image string, grace time.Duration) {
	r.Helper()
	r.aimAt("set-"+image, templateOf(image), grace)
}

func (r *rig) startTarget() Progress {
	r.Helper()
	result, err := r.Start(r.Context(), r.pod, r.target)
	r.must(err)
	return result.Progress
}

// start starts the update to templateOf(image).
func (r *rig) start(image string, grace time.Duration) Progress {
	r.Helper()
	r.aim(image, grace)
	return r.startTarget()
}

// startEdit starts the update to an edited copy of the template.
func (r *rig) startEdit(edit templateEdit, grace time.Duration) Progress {
	r.Helper()
	template := r.target.Template.DeepCopy()
	edit(template)
	r.aimAt(r.target.Revision+"x", template, grace)
	return r.startTarget()
}

// inspectAfter returns the progress as it will be if nothing changes for so long.
func (r *rig) inspectAfter(wait time.Duration) Progress {
	return r.Policy.Inspect(r.pod, r.target, r.clock.Now().Add(wait))
}

// advanceTo advances the update, and checks the phase and the spec's image that this leads to.
// It also checks that the gate agrees with the phase, and that Inspect knew whether there would be a write.
func (r *rig) advanceTo(phase Phase, image string) Progress {
	r.Helper()
	wasDue := r.inspectAfter(0).Due
	writesBefore := r.writes
	result, err := r.Advance(r.Context(), r.pod, r.target)
	r.must(err)

	if result.Phase != phase || r.image() != image {
		r.Fatalf("got %s with image %s, want %s with %s: %v", result.Phase, r.image(), phase, image, r.pod.Annotations)
	}
	if underWay(r.pod) == (phase == PhaseIdle) {
		r.Fatalf("in phase %s the gate is %v", phase, podstate.Condition(r.pod, gate))
	}
	if wrote := r.writes > writesBefore; wrote != wasDue {
		r.Fatalf("a write was due: %v, and was made: %v", wasDue, wrote)
	}
	return result.Progress
}

func (r *rig) expectStops(want ...string) {
	r.Helper()
	if got := ContainersToStop(r.pod); !slices.Equal(got, want) {
		r.Fatalf("the daemon would stop %v, want %v", got, want)
	}
}

func (r *rig) expectCondition(conditionType corev1.PodConditionType, want corev1.ConditionStatus) {
	r.Helper()
	if !podstate.Is(r.pod, conditionType, want) {
		r.Errorf("%s is %v, want %s", conditionType, podstate.Condition(r.pod, conditionType), want)
	}
}

func (r *rig) expectLabel(key, want string) {
	r.Helper()
	if got := r.pod.Labels[key]; got != want {
		r.Errorf("the label %s is %q, want %q", key, got, want)
	}
}
