package inplace

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var errNoResize = apierrors.NewGenericServerResponse(
	http.StatusNotFound, "patch", schema.GroupResource{}, "", "", 0, false)

func TestResizeStaysInService(t *testing.T) {
	r := newResizeRig(t)
	r.startEdit(setCPURequest("2"), time.Hour)
	r.reportResources(requesting("1"))
	r.advanceTo(PhaseRestarting, "a")
	r.expectCondition(gate, corev1.ConditionTrue)
	r.expectCondition(corev1.PodReady, corev1.ConditionTrue)
	if cpu := r.pod.Spec.Containers[0].Resources.Requests.Cpu(); cpu.Value() != 2 {
		t.Errorf("the spec requests %v CPUs", cpu)
	}

	r.reportResources(requesting("2"))
	r.advanceTo(PhaseIdle, "a")
}

func TestInfeasibleResizeIsAnObstacleAtOnce(t *testing.T) {
	r := newResizeRig(t)
	r.startEdit(setCPURequest("2"), noGrace)
	r.report("first", "a")
	r.reportResizeCondition(corev1.PodResizePending, corev1.PodReasonInfeasible)
	progress := r.advanceTo(PhaseRestarting, "a")
	if !strings.Contains(progress.Obstacle, "infeasible") {
		t.Errorf("the progress is %+v", progress)
	}
}

func TestDeferredResizeOfAServingPodIsAnObstacleAfterFiveMinutes(t *testing.T) {
	r := newResizeRig(t)
	r.startEdit(setCPURequest("2"), noGrace)
	r.report("first", "a")
	r.reportResizeCondition(corev1.PodResizePending, corev1.PodReasonDeferred)
	first := r.advanceTo(PhaseRestarting, "a")
	if first.Obstacle != "" || first.NextAt.Sub(r.clock.Now()) != 5*time.Minute {
		t.Errorf("at first the progress is %+v", first)
	}

	r.clock.Step(5 * time.Minute)
	last := r.advanceTo(PhaseRestarting, "a")
	if !strings.Contains(last.Obstacle, "deferred") {
		t.Errorf("at last the progress is %+v", last)
	}
}

func TestClusterWithoutResizeIsAnObstacleThatARevertLifts(t *testing.T) {
	r := newResizeRig(t)
	r.resizeError = errNoResize
	progress := r.startEdit(setCPURequest("2"), noGrace)
	if !strings.Contains(progress.Obstacle, "does not resize") || progress.Due {
		t.Fatalf("the progress is %+v", progress)
	}
	r.startEdit(setCPURequest("1"), noGrace)
	r.advanceTo(PhaseIdle, "a")
}

func TestOnlyALastingAnswerRefusesAResize(t *testing.T) {
	pods := corev1.Resource("pods")
	refusals := map[string]error{
		"the subresource is not served": errNoResize,
		"the method is not supported":   apierrors.NewMethodNotSupported(pods, "patch"),
		"validation refuses":            apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "pod", nil),
		"a policy forbids":              apierrors.NewForbidden(pods, "pod", errors.New("maximum cpu usage is 1")),
	}
	others := map[string]error{
		"the resize succeeds":  nil,
		"the pod is gone":      apierrors.NewNotFound(pods, "pod"),
		"the pod has changed":  apierrors.NewConflict(pods, "pod", errors.New("changed")),
		"the quota is full":    apierrors.NewForbidden(pods, "pod", errors.New("exceeded quota: compute")),
		"the connection fails": errors.New("connection refused"),
	}
	for name, err := range refusals {
		if !refusesResize(err) {
			t.Errorf("%s: not taken for a refusal", name)
		}
	}
	for name, err := range others {
		if refusesResize(err) {
			t.Errorf("%s: taken for a refusal", name)
		}
	}
}

func TestResizeInProgressHoldsOnlyAResizeThatRestarts(t *testing.T) {
	for policy, want := range map[corev1.ResourceResizeRestartPolicy]Phase{
		corev1.NotRequired:      PhaseIdle,
		corev1.RestartContainer: PhaseRestarting,
	} {
		t.Run(string(policy), func(t *testing.T) {
			r := newResizeRig(t)
			r.given(func(spec *corev1.PodSpec) { spec.Containers[0].ResizePolicy = resizePolicy("cpu", policy) })
			r.startEdit(setCPURequest("2"), noGrace)
			r.reportResources(requesting("2"))
			r.setCondition(corev1.PodResizeInProgress, corev1.ConditionTrue)
			r.advanceTo(want, "a")
		})
	}
}

func TestResourcesCompareAsACgroupHoldsThem(t *testing.T) {
	memory := func(value string) corev1.ResourceList {
		return corev1.ResourceList{"memory": resource.MustParse(value)}
	}
	cpu := func(value string) corev1.ResourceList { return corev1.ResourceList{"cpu": resource.MustParse(value)} }
	for name, c := range map[string]struct {
		wanted, reported corev1.ResourceList
		same             bool
	}{
		"memory is rounded up to a byte": {
			wanted:   memory("1.1Gi"),
			reported: memory("1181116007"),
			same:     true,
		},
		"memory is not rounded down": {
			wanted:   memory("1.1Gi"),
			reported: memory("1181116006"),
		},
		"CPU is raised to the least that a cgroup holds": {
			wanted:   cpu("1m"),
			reported: cpu("2m"),
			same:     true,
		},
		"more CPU than that must match": {
			wanted:   cpu("3m"),
			reported: cpu("2m"),
		},
	} {
		if got := sameInCgroup(c.reported, c.wanted, leastCPURequest); got != c.same {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
