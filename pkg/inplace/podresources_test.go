package inplace

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// resourcesOf reads requirements such as "limits: {cpu: 1}".
func resourcesOf(text string) corev1.ResourceRequirements {
	var resources corev1.ResourceRequirements
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &resources); err != nil {
		panic(err)
	}
	return resources
}

func setPodResources(text string) templateEdit {
	return func(template *corev1.PodTemplateSpec) { template.Spec.Resources = new(resourcesOf(text)) }
}

func setResourcesOf(container, text string) templateEdit {
	return setResources(container, resourcesOf(text))
}

func addInitContainer(name, resources string) templateEdit {
	return func(template *corev1.PodTemplateSpec) {
		template.Spec.InitContainers = append(template.Spec.InitContainers, containerOf(name, "a"))
		setResourcesOf(name, resources)(template)
	}
}

func addSidecar(name, resources string) templateEdit {
	keepRunning := func(c *corev1.Container) { c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways) }
	return all(addInitContainer(name, resources), editContainer(name, keepRunning))
}

func restartForMemory(container string) templateEdit {
	return editContainer(container, func(c *corev1.Container) {
		c.ResizePolicy = resizePolicy(corev1.ResourceMemory, corev1.RestartContainer)
	})
}

func readMemoryLimit(template *corev1.PodTemplateSpec) {
	source := &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"}}
	template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "MEMORY", ValueFrom: source}}
}

// templatesFor returns templateOf("a") with the given edit, and with both edits.
func templatesFor(given, edit templateEdit) (from, to *corev1.PodTemplateSpec) {
	from = templateOf("a")
	given(from)
	to = from.DeepCopy()
	edit(to)
	return from, to
}

func TestWhichPodLevelValuesChange(t *testing.T) {
	for name, c := range map[string]struct {
		given, edit templateEdit
		want        string
	}{
		"a limit above its own request": {
			given: setPodResources("requests: {cpu: 1}, limits: {cpu: 2}"),
			edit:  setPodResources("requests: {cpu: 1}, limits: {cpu: 3}"),
			want:  "limits: {cpu: 3}",
		},
		"another spelling": {
			given: setPodResources("limits: {cpu: 1}"),
			edit:  setPodResources("limits: {cpu: 1000m}"),
		},
		"a missing request follows the limit": {
			given: setPodResources("limits: {cpu: 1, memory: 1Gi}"),
			edit:  setPodResources("limits: {cpu: 2, memory: 1Gi}"),
			want:  "requests: {cpu: 2}, limits: {cpu: 2}",
		},
		"a missing request does not follow the limit if a container has one": {
			given: all(setPodResources("limits: {cpu: 2}"), setResourcesOf("app", "requests: {cpu: 1}")),
			edit:  setPodResources("limits: {cpu: 3}"),
			want:  "limits: {cpu: 3}",
		},
		"a missing request follows the sum of the containers and sidecars": {
			given: all(setPodResources("limits: {cpu: 8}"),
				addSidecar("sidecar", "requests: {cpu: 1}"), setResourcesOf("app", "requests: {cpu: 1}")),
			edit: setResourcesOf("app", "requests: {cpu: 2}"),
			want: "requests: {cpu: 3}",
		},
		"a missing request is at least that of an init container and the sidecars before it": {
			given: all(setPodResources("limits: {cpu: 8}"),
				addSidecar("early", "requests: {cpu: 1}"), addInitContainer("init", "requests: {cpu: 4}"),
				addSidecar("late", "requests: {cpu: 1}"), setResourcesOf("app", "requests: {cpu: 4}")),
			edit: setResourcesOf("app", "requests: {cpu: 1}"),
			want: "requests: {cpu: 5}",
		},
		"a missing limit follows the containers if all have one": {
			given: all(setPodResources("requests: {cpu: 1}"),
				setResourcesOf("app", "requests: {cpu: 1}, limits: {cpu: 2}")),
			edit: setResourcesOf("app", "requests: {cpu: 1}, limits: {cpu: 3}"),
			want: "limits: {cpu: 3}",
		},
		"a missing limit is at least the request": {
			given: all(setPodResources("requests: {cpu: 2}"), setResourcesOf("app", "limits: {cpu: 1}")),
			edit:  setPodResources("requests: {cpu: 3}"),
			want:  "requests: {cpu: 3}, limits: {cpu: 3}",
		},
		"a missing limit stays missing if a container has none": {
			given: all(setPodResources("requests: {cpu: 4}"),
				addSidecar("sidecar", ""), setResourcesOf("app", "limits: {cpu: 1}")),
			edit: setResourcesOf("app", "limits: {cpu: 2}"),
		},
		"the containers' QoS class does not count": {
			given: all(setPodResources("requests: {cpu: 4, memory: 4Gi}, limits: {cpu: 4, memory: 4Gi}"),
				setResources("app", requesting("4"))),
			edit: setCPURequest("1"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			change, err := DefaultChange(templatesFor(c.given, c.edit))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(resourcesOf(c.want), change.PodResources); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if refusal, refused := errors.AsType[*NotInPlaceError](err); !refused || !strings.HasPrefix(refusal.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestWhichPodLevelChangesNeedANewPod(t *testing.T) {
	for name, c := range map[string]struct {
		given, edit templateEdit
		want        string
	}{
		"adding them": {
			given: all(),
			edit:  setPodResources("limits: {cpu: 1}"),
			want:  "spec.resources cannot",
		},
		"removing them": {
			given: setPodResources("limits: {cpu: 1}"),
			edit:  func(template *corev1.PodTemplateSpec) { template.Spec.Resources = nil },
			want:  "spec.resources cannot",
		},
		"adding a limit that only some clusters derive": {
			given: all(setPodResources("requests: {cpu: 1}"), setResourcesOf("app", "limits: {cpu: 1}")),
			edit:  setPodResources("requests: {cpu: 1}, limits: {cpu: 2}"),
			want:  "spec.resources.limits cannot",
		},
		"huge pages": {
			given: setPodResources("limits: {cpu: 1, hugepages-2Mi: 2Mi}"),
			edit:  setPodResources("limits: {cpu: 1, hugepages-2Mi: 4Mi}"),
			want:  "spec.resources.limits cannot",
		},
		"the QoS class": {
			given: setPodResources("requests: {cpu: 1}, limits: {cpu: 1, memory: 1Gi}"),
			edit:  setPodResources("requests: {cpu: 1}, limits: {cpu: 2, memory: 1Gi}"),
			want:  "spec.resources changes the QoS class from Guaranteed to Burstable",
		},
		"a limit that a variable inherits": {
			given: all(setPodResources("limits: {memory: 1Gi}"), readMemoryLimit),
			edit:  setPodResources("limits: {memory: 2Gi}"),
			want:  "spec.containers[0].env[0] reads limits.memory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := DefaultChange(templatesFor(c.given, c.edit))
			wantRefusal(t, err, c.want)
		})
	}
}

func TestWhatAPodLevelChangeDoes(t *testing.T) {
	const before = "requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 2Gi}"
	moreMemory := setPodResources("requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 3Gi}")
	for name, c := range map[string]struct {
		given, edit  templateEdit
		wantRestarts []string
	}{
		"by default no container restarts": {
			given: all(),
			edit:  moreMemory,
		},
		"a container that inherits the limit restarts by its policy": {
			given:        all(restartForMemory("app"), readMemoryLimit),
			edit:         moreMemory,
			wantRestarts: []string{"app"},
		},
		"a container with a limit of its own is left alone": {
			given: all(restartForMemory("app"), readMemoryLimit, setResourcesOf("app", "limits: {memory: 1Gi}")),
			edit:  moreMemory,
		},
		"a request is not inherited": {
			given: restartForMemory("app"),
			edit:  setPodResources("requests: {cpu: 1, memory: 2Gi}, limits: {cpu: 2, memory: 2Gi}"),
		},
		"a policy for memory does not apply to CPU": {
			given: restartForMemory("app"),
			edit:  setPodResources("requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 3, memory: 2Gi}"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := templatesFor(all(setPodResources(before), c.given), c.edit)
			change, err := DefaultChange(from, to)
			if err != nil {
				t.Fatal(err)
			}
			want := Effect{Resizes: true, Restarts: c.wantRestarts}
			got := change.EffectOn(&corev1.Pod{Spec: from.Spec}, to)
			if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Effect{})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestResizeAddsNoValueThatTheClusterDoesNotDerive(t *testing.T) {
	from, to := templatesFor(
		all(setPodResources("requests: {cpu: 2}"), setResourcesOf("app", "limits: {cpu: 1}")),
		setPodResources("requests: {cpu: 3}"))
	change, err := DefaultChange(from, to)
	if err != nil {
		t.Fatal(err)
	}
	pod := &corev1.Pod{Spec: from.Spec}
	change.Resize(pod)
	if diff := cmp.Diff(to.Spec.Resources, pod.Spec.Resources, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	if change.EffectOn(pod, to).Resizes {
		t.Error("the resize is still to be made")
	}
}

const (
	smallPod = "requests: {memory: 1Gi}, limits: {memory: 2Gi}"
	largePod = "requests: {memory: 1Gi}, limits: {memory: 3Gi}"
)

// withSmallPod gives the rig's pod pod-level resources, and a kubelet that reports them.
func (r *rig) withSmallPod(edits ...templateEdit) *rig {
	r.given(func(spec *corev1.PodSpec) {
		template := corev1.PodTemplateSpec{Spec: *spec}
		setPodResources(smallPod)(&template)
		all(edits...)(&template)
		*spec = template.Spec
	})
	r.reportPodResources(smallPod)
	return r
}

// reportPodResources is the kubelet, having seen the latest spec, showing the pod's cgroup and these resize conditions.
func (r *rig) reportPodResources(resources string, conditions ...corev1.PodCondition) {
	r.setCondition(corev1.PodResizePending, corev1.ConditionFalse)
	r.setCondition(corev1.PodResizeInProgress, corev1.ConditionFalse)
	r.change(func(pod *corev1.Pod) {
		pod.Status.ObservedGeneration = pod.Generation
		pod.Status.Resources = new(resourcesOf(resources))
		for i := range pod.Status.ContainerStatuses {
			pod.Status.ContainerStatuses[i].Resources = &pod.Spec.Containers[i].Resources
		}
		for _, condition := range conditions {
			condition.Status = corev1.ConditionTrue
			podstate.SetCondition(pod, condition, r.clock.Now())
		}
	})
}

func (r *rig) expectPodMemoryLimit(want string) {
	r.Helper()
	if got := r.pod.Spec.Resources.Limits.Memory(); !got.Equal(resource.MustParse(want)) {
		r.Fatalf("the pod's memory limit is %s, want %s", got, want)
	}
}

var (
	inProgress = corev1.PodCondition{Type: corev1.PodResizeInProgress}
	failing    = corev1.PodCondition{Type: corev1.PodResizeInProgress, Reason: corev1.PodReasonError}
	deferred   = corev1.PodCondition{Type: corev1.PodResizePending, Reason: corev1.PodReasonDeferred}
	infeasible = corev1.PodCondition{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}
)

func TestPodLevelResizeCompletesByWhatTheKubeletReports(t *testing.T) {
	const withOverhead = "requests: {memory: 1Gi}, limits: {memory: 3200Mi}"
	for name, c := range map[string]struct {
		reported   string
		conditions []corev1.PodCondition
		// wantObstacle is part of the obstacle an hour later, and empty if the update is complete at once.
		wantObstacle string
	}{
		"done":                            {largePod, nil, ""},
		"done, with a runtime's overhead": {withOverhead, nil, ""},
		"done, with a condition left on":  {largePod, []corev1.PodCondition{inProgress}, ""},
		"in progress":                     {smallPod, []corev1.PodCondition{inProgress}, "has not resized"},
		"failing after the pod's cgroup":  {largePod, []corev1.PodCondition{failing}, "fails"},
		"deferred":                        {smallPod, []corev1.PodCondition{deferred}, "deferred"},
		"infeasible":                      {smallPod, []corev1.PodCondition{infeasible}, "infeasible"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).withSmallPod()
			r.startEdit(setPodResources(largePod), time.Hour)
			r.expectPodMemoryLimit("3Gi")
			r.advanceTo(PhaseRestarting, "a") // the kubelet has not seen it
			r.expectCondition(gate, corev1.ConditionTrue)

			r.reportPodResources(c.reported, c.conditions...)
			if c.wantObstacle == "" {
				r.advanceTo(PhaseIdle, "a")
				return
			}
			r.advanceTo(PhaseRestarting, "a")
			if obstacle := r.inspectAfter(time.Hour).Obstacle; !strings.Contains(obstacle, c.wantObstacle) {
				t.Errorf("the obstacle is %q", obstacle)
			}
		})
	}
}

func TestPodLevelResizeThatRestartsWaitsForTheDrainAndTheNewInstance(t *testing.T) {
	for name, meanwhile := range map[string]func(*corev1.Pod){
		"with its records":      func(*corev1.Pod) {},
		"with its records lost": func(pod *corev1.Pod) { clear(pod.Annotations) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).withSmallPod(restartForMemory("app"))
			r.startEdit(setPodResources(largePod), time.Minute)
			r.change(meanwhile)
			r.advanceTo(PhaseDraining, "a")
			r.expectCondition(gate, corev1.ConditionFalse)
			r.expectPodMemoryLimit("2Gi")

			r.clock.Step(2 * time.Minute)
			r.advanceTo(PhaseRestarting, "a")
			r.expectPodMemoryLimit("3Gi")
			r.reportPodResources(largePod, inProgress)
			r.advanceTo(PhaseRestarting, "a")

			r.report("second", "a")
			r.reportPodResources(largePod)
			r.advanceTo(PhaseIdle, "a")
		})
	}
}

func TestRevertWithinTheGracePeriodResizesNoPod(t *testing.T) {
	r := newRig(t).withSmallPod(restartForMemory("app"))
	r.startEdit(setPodResources(largePod), time.Minute)
	r.startEdit(setPodResources(smallPod), time.Minute)
	r.advanceTo(PhaseIdle, "a")
	if r.pod.Generation != 1 {
		t.Error("the spec changed")
	}
}

func TestAbandonedPodLevelResizeGoesBack(t *testing.T) {
	r := newRig(t).withSmallPod(restartForMemory("app"))
	before := r.target.Template
	r.startEdit(setPodResources(largePod), noGrace)
	r.reportPodResources(smallPod, infeasible)

	r.aimAt("before", before, noGrace)
	r.target.Abandon = true
	r.startTarget()
	r.expectPodMemoryLimit("2Gi")
	r.reportPodResources(smallPod)
	r.advanceTo(PhaseIdle, "a")
	r.expectCondition(gate, corev1.ConditionTrue)
}

func TestWhichPodsCannotTakeAPodLevelResize(t *testing.T) {
	for name, c := range map[string]struct {
		rig  func(*testing.T) *rig
		want string
	}{
		"the kubelet does not report pod-level resources": {
			rig: func(t *testing.T) *rig {
				r := newRig(t).withSmallPod()
				r.change(func(pod *corev1.Pod) { pod.Status.Resources = nil })
				return r
			},
			want: "spec.resources changes in place only with a kubelet",
		},
		"the cluster dropped them when it created the pod": {
			rig: func(t *testing.T) *rig {
				r := newRig(t).withSmallPod()
				r.change(func(pod *corev1.Pod) { pod.Spec.Resources = nil })
				return r
			},
			want: "spec.resources cannot be added",
		},
		"two launch priorities would restart at once": {
			rig: func(t *testing.T) *rig {
				return newOrderedRig(t).withSmallPod(restartForMemory("app"), restartForMemory("late"))
			},
			want: "spec.resources would restart container late",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.rig(t)
			template := r.target.Template.DeepCopy()
			setPodResources(largePod)(template)
			r.aimAt("large", template, noGrace)
			_, err := r.Start(t.Context(), r.pod, r.target)
			wantRefusal(t, err, c.want)
			if r.writes > 0 {
				t.Error("the pod was written to")
			}
		})
	}
}

func TestPodThatNoKubeletHasReportedTakesAPodLevelResize(t *testing.T) {
	r := newRig(t).withSmallPod()
	r.change(func(pod *corev1.Pod) {
		pod.Status.Resources = nil
		pod.Status.ContainerStatuses = nil
	})
	r.startEdit(setPodResources(largePod), noGrace)
	r.expectPodMemoryLimit("3Gi")
}

func TestPodLevelResizeGoesWithTheFirstBatchAndTakesAllResizesAlong(t *testing.T) {
	r := newOrderedRig(t).withSmallPod(setResourcesOf("late", "limits: {memory: 1Gi}"))
	crashing := r.unready("late", "a")
	crashing.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	r.reportStatuses(r.ready("app", "a"), crashing)

	r.startEdit(all(setImage("app", "b"), setImage("late", "b"), setResourcesOf("late", "limits: {memory: 256Mi}"),
		setPodResources("requests: {memory: 256Mi}, limits: {memory: 512Mi}")), noGrace)
	r.expectPodMemoryLimit("512Mi")
	r.expectLateImage("a")
	if limit := r.pod.Spec.Containers[1].Resources.Limits.Memory().String(); limit != "256Mi" {
		t.Errorf("the late container's limit, %s, is above the pod's", limit)
	}

	// The late container needs its new image in order to run, so the first batch must not wait for it.
	r.reportStatuses(r.ready("app", "b"), crashing)
	r.advanceTo(PhaseRestarting, "b")
	r.expectLateImage("b")
}
