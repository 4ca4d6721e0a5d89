package inplace

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

func toImage(image string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = image }
}

func (r *rig) reportResize(conditionType corev1.PodConditionType, reason string) {
	r.change(func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses[0].Resources = new(cpu("1", "4"))
		podstate.SetCondition(pod, corev1.PodCondition{
			Type: conditionType, Status: corev1.ConditionTrue, Reason: reason, ObservedGeneration: 2,
		}, r.clock.Now())
	})
}

func TestEveryWaitHasAReasonAndABound(t *testing.T) {
	imageAndCPU := func(t *corev1.PodTemplateSpec) {
		toImage("b")(t)
		toCPU("2")(t)
	}
	const silence = 30*time.Second + 10*time.Minute
	for name, c := range map[string]struct {
		edit    func(*corev1.PodTemplateSpec)
		kubelet func(*rig)
		reason  string
		within  time.Duration
	}{
		"the kubelet does not see the update": {toImage("b"), func(*rig) {}, "has not taken up", silence},
		"the kubelet keeps the old instance":  {toImage("b"), func(r *rig) { r.report("x", "a") }, "has not restarted", silence},
		"the stopped container stays dead": {restartAt("1"), func(r *rig) {
			r.change(func(pod *corev1.Pod) {
				pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
			})
		}, "has not restarted", silence},
		"the resize never ends": {toCPU("2"), func(r *rig) {
			r.report("x", "a")
			r.reportResize(corev1.PodResizeInProgress, "")
		}, "has not resized", silence},
		"the resize fails": {toCPU("2"), func(r *rig) {
			r.report("x", "a")
			r.reportResize(corev1.PodResizeInProgress, corev1.PodReasonError)
		}, "fails", 15 * time.Second},
		"the resize of a drained pod is deferred": {imageAndCPU, func(r *rig) {
			r.report("y", "b")
			r.reportResize(corev1.PodResizePending, corev1.PodReasonDeferred)
		}, "deferred", 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			r := resizeRig(t)
			r.startEdit(c.edit, 0)
			c.kubelet(r)
			first := r.Policy.Inspect(r.pod, r.target, r.clock.Now())
			if first.Obstacle != "" || first.NextAt.IsZero() || !strings.Contains(first.Waiting, c.reason) {
				t.Errorf("at first the progress is %+v", first)
			}
			if last := r.Policy.Inspect(r.pod, r.target, r.clock.Now().Add(c.within)); !strings.Contains(last.Obstacle, c.reason) {
				t.Errorf("after %v the progress is %+v", c.within, last)
			}
		})
	}
}

func TestCrashingContainerIsNoObstacle(t *testing.T) {
	r := newRig(t)
	r.start("b", 0)
	r.report("y", "b")
	r.change(func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	})
	if progress := r.Policy.Inspect(r.pod, r.target, r.clock.Now().Add(time.Hour)); progress.Obstacle != "" {
		t.Errorf("the obstacle is %q", progress.Obstacle)
	}
}

func TestReportsComparesAsACgroupHoldsTheValues(t *testing.T) {
	for _, c := range []struct {
		name             corev1.ResourceName
		wanted, reported string
		same             bool
	}{
		{"memory", "1.1Gi", "1181116007", true},
		{"memory", "1.1Gi", "1181116006", false},
		{"cpu", "1m", "2m", true},
		{"cpu", "3m", "2m", false},
	} {
		list := func(value string) corev1.ResourceList { return corev1.ResourceList{c.name: resource.MustParse(value)} }
		if got := sameInCgroup(list(c.reported), list(c.wanted), leastCPURequest); got != c.same {
			t.Errorf("%s %s reported as %s: got %v", c.name, c.wanted, c.reported, got)
		}
	}
}

func TestAbandonedRestartReturnsThePodWithoutAStop(t *testing.T) {
	checksum := func(t *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&t.ObjectMeta, "checksum/config", "1") }
	for name, back := range map[string]func(r *rig) Target{
		"to its previous revision": func(r *rig) Target {
			change, err := DefaultChange(r.target.Template, templateOf("a"))
			r.must(err)
			return Target{Revision: "set-a", Template: templateOf("a"), Change: change, Abandon: true}
		},
		"as it is": func(r *rig) Target { return Target{Revision: r.target.Revision, Abandon: true} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.clock.Step(time.Hour)
			r.startEdit(checksum, 0)
			r.expectStops("app")
			r.target = back(r)
			_, err := r.Start(t.Context(), r.pod, r.target)
			r.must(err)
			r.expectStops()
			r.expect(PhaseIdle, "a")
		})
	}
}

func TestAdmittedImageOutlivesTheCallersMemory(t *testing.T) {
	r := newRig(t)
	r.aim("b", time.Minute)
	r.target.Change.Images["app"] = "mirror/b"
	r.target.AdmittedImages = map[string]string{"app": "mirror/b"}
	result, err := r.Start(t.Context(), r.pod, r.target)
	r.must(err)

	r.aim("b", time.Minute)
	r.clock.SetTime(result.NextAt)
	r.expect(PhaseRestarting, "mirror/b")
}

func TestWhichAnnotationsRestart(t *testing.T) {
	for key, want := range map[string]struct{ whenSet, whenRemoved bool }{
		"checksum/config":                          {true, true},
		"example.com/configHash":                   {true, true},
		"example.com/hash-of-secret":               {true, true},
		"example.com/listed":                       {true, true},
		"kubectl.kubernetes.io/restartedAt":        {true, false},
		"berth.dev/restarted-at":                   {true, false},
		"reloader.stakater.com/last-reloaded-from": {true, false},
		"vault.hashicorp.com/role":                 {false, false},
		"prometheus.io/scrape":                     {false, false},
	} {
		restarts := func(value *string) bool {
			target := Target{Change: Change{Annotations: map[string]*string{key: value}}, RestartOn: []string{"example.com/listed"}}
			return target.EffectOn(newRig(t).pod).Disturbs()
		}
		if set, removed := restarts(new("1")), restarts(nil); set != want.whenSet || removed != want.whenRemoved {
			t.Errorf("%s restarts when set: %v, and when removed: %v", key, set, removed)
		}
	}
}

func TestResizeInProgressHoldsOnlyAResizeThatRestarts(t *testing.T) {
	for policy, want := range map[corev1.ResourceResizeRestartPolicy]Phase{
		corev1.NotRequired: PhaseIdle, corev1.RestartContainer: PhaseRestarting,
	} {
		r := resizeRig(t)
		r.prepare(func(spec *corev1.PodSpec) {
			spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: "cpu", RestartPolicy: policy}}
		})
		r.startEdit(toCPU("2"), 0)
		r.reportResources()
		r.setCondition(corev1.PodResizeInProgress, corev1.ConditionTrue)
		r.expect(want, "a")
	}
}

func TestUndoingAnEditThatTheKubeletNeverSawAwaitsNoRestart(t *testing.T) {
	r := newRig(t)
	r.change(func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Image = "edited"
		pod.Generation++
	})
	r.target = Target{Revision: "set-a", Template: templateOf("a"), Change: Change{Images: map[string]string{"app": "a"}}}
	_, err := r.Start(t.Context(), r.pod, r.target)
	r.must(err)
	r.expect(PhaseRestarting, "a")
	r.report("x", "a")
	r.expect(PhaseIdle, "a")
}
