package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/simnode"
)

func withSidecar(c *v1alpha1.CloneSet) {
	c.Spec.Template.Spec.InitContainers = []corev1.Container{{
		Name:          "side",
		Image:         "web:v1",
		Args:          []string{"pause"},
		RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
	}}
}

// One pod of each kind goes through every change that needs no new pod.
func TestEveryKindChangesMoreThanImagesInPlace(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := onRealNode(t)
			s.needsKubernetes("1.34")
			verify := s.holdPromises()
			web := s.runningWorkload(kind, 1, pullFirst, withSidecar, requests("10m", "16Mi"))
			before := s.pods()
			change := func(wantRestarts, wantSidecarRestarts int32, edits ...edit) *corev1.Pod {
				s.Helper()
				web.edit(edits...)
				web.awaitDone()
				s.expectSamePods(before)
				s.expectRestarts(wantRestarts)
				pod := s.pod(before[0].Name)
				if got := pod.Status.InitContainerStatuses[0].RestartCount; got != wantSidecarRestarts {
					s.Errorf("the sidecar restarted %d times, want %d", got, wantSidecarRestarts)
				}
				return pod
			}

			verifyNoDrain := s.forbidDrains()
			pod := change(0, 0, podLabel("tier", "front"))
			s.must(expect(pod.Labels["tier"] == "front", "the labels are %v", pod.Labels))
			pod = change(0, 0, requests("20m", "16Mi"))
			cpu := pod.Status.ContainerStatuses[0].Resources.Requests.Cpu().String()
			s.must(expect(cpu == "20m", "the container has %s", cpu))
			verifyNoDrain()

			pod = change(1, 1, podAnnotation("note", "any"))
			s.must(expect(pod.Annotations["note"] == "any", "the annotations are %v", pod.Annotations))

			// This container's resizePolicy restarts it for memory.
			pod = change(2, 2, requests("20m", "32Mi"), initContainer(0, "web:v2"))
			memory := pod.Status.ContainerStatuses[0].Resources.Requests.Memory().String()
			s.must(expect(memory == "32Mi", "the container has %s", memory))
			sidecar := pod.Status.InitContainerStatuses[0]
			s.must(expect(s.runs(sidecar, "web:v2"), "the sidecar is %+v", sidecar))
			verify()
		})
	}
}

func podRequests(cpu string) edit {
	return func(c *v1alpha1.CloneSet) {
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
		c.Spec.Template.Spec.Resources = &corev1.ResourceRequirements{Requests: requests}
	}
}

// Only a kubelet from 1.36 on resizes a pod's own resources. Elsewhere the pod is replaced.
func TestPodLevelResourcesChange(t *testing.T) {
	onBoth(t, func(s *scene) {
		s.needsKubernetes("1.34")
		web := s.runningWorkload(statefulSetKind, 1, podRequests("10m"))
		before := s.pods()
		web.edit(podRequests("20m"))
		web.awaitDone()
		pod := s.pods()[0]
		if s.real && s.isKubernetes("1.36") {
			s.expectSamePods(before)
			running := pod.Status.Resources
			s.must(expect(running.Requests.Cpu().String() == "20m", "it runs with %v", running))
		} else {
			s.expectNewPods(before)
		}
		s.must(expect(pod.Spec.Resources.Requests.Cpu().String() == "20m", "the pod has %v", pod.Spec.Resources))
	})
}

func TestPausedAnnotationStartsNoUpdate(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := simulated(t)
			web := s.runningWorkload(kind, 2)
			before := s.pods()
			web.edit(image("web:v2"), annotation(berthv1alpha1.PausedAnnotation, "true"))
			web.awaitProgress(berthv1alpha1.ReasonPaused)
			s.expectNoPodWritten()
			web.edit(withoutAnnotation(berthv1alpha1.PausedAnnotation))
			web.awaitDone()
			s.expectSamePods(before)
			s.expectRunning("web:v2", "v2")
		})
	}
}

func TestAutomaticRollbackGoesInPlace(t *testing.T) {
	t.Parallel()
	for _, kind := range workloadKinds {
		t.Run(string(kind), func(t *testing.T) {
			s := simulated(t)
			verify := s.holdPromises()
			web := s.runningWorkload(kind, simulatedNodes, annotation(v1alpha1.AutoRollbackAnnotation, "true"))
			before := s.pods()
			s.behave(simnode.Behaviour{Unready: hasImage("web:v2")})
			verifyBudgets := s.holdBudgets(simulatedNodes-1, simulatedNodes)
			web.edit(image("web:v2"), annotation(berthv1alpha1.ProgressDeadlineAnnotation, "3"))
			web.awaitProgress(v1alpha1.ReasonRolledBack)
			s.awaitEvent(v1alpha1.ReasonRolledBack)
			s.awaitPods(simulatedNodes, serves("web:v1"))
			web.awaitMetricsOfRollback()
			if kind == deploymentKind {
				web.expectHeld()
			}

			web.edit(image("web:v3"), withoutAnnotation(berthv1alpha1.ProgressDeadlineAnnotation))
			web.awaitDone()
			s.expectSamePods(before)
			s.expectRunning("web:v3", "v3")
			verifyBudgets()
			verify()
		})
	}
}

func (w workload) awaitMetricsOfRollback() {
	w.Helper()
	labels := fmt.Sprintf(`kind=%q,namespace=%q`, w.kind, w.namespace)
	w.awaitMetrics(
		fmt.Sprintf(`berth_workload_stalled{%s,reason="RolledBack",workload="web"} 1`, labels),
		fmt.Sprintf(`berth_workload_replicas{%s,state="available",workload="web"} %d`, labels, simulatedNodes),
		fmt.Sprintf(`berth_workload_replicas{%s,state="updated",workload="web"} 0`, labels),
	)
}

func TestWorkloadsWithEqualOrLongNamesKeepApart(t *testing.T) {
	s := simulated(t)
	verify := s.holdPromises()
	var all []workload
	for _, kind := range workloadKinds {
		ownSelector := named(strings.ToLower(string(kind)))
		all = append(all, s.newWorkload(kind, 1, ownSelector, func(c *v1alpha1.CloneSet) { c.Name = "web" }))
	}
	// These have the longest names that Kubernetes allows, and differ only in the last letter.
	for _, last := range []string{"a", "b"} {
		longName := func(c *v1alpha1.CloneSet) { c.Name = strings.Repeat("x", 252) + last }
		all = append(all, s.newWorkload(deploymentKind, 1, named(last), longName))
	}
	for _, w := range all {
		w.awaitDone()
	}
	before := s.pods()
	for _, w := range all {
		w.edit(image("web:v2"))
	}
	for _, w := range all {
		w.awaitDone()
	}
	s.expectSamePods(before)
	s.expectRunning("web:v2", "v2")
	verify()
}

func TestWorkloadThatHasNotOptedInIsNeverWrittenTo(t *testing.T) {
	s := simulated(t)
	// Each has all of the options, and lacks only the label's value.
	options := []edit{pullFirst, budget("1"), gracePeriod("1")}
	variants := map[string]edit{"plain": optOut, "false": podLabel(berthv1alpha1.InPlaceLabel, "false")}
	var all []workload
	for _, kind := range workloadKinds {
		for name, variant := range variants {
			edits := append([]edit{named(strings.ToLower(string(kind)) + "-" + name), variant}, options...)
			all = append(all, s.newWorkload(kind, 1, edits...))
		}
	}
	for _, w := range all {
		w.awaitRolledOut()
		w.edit(image("web:v2"))
	}

	// The controller has had those events by the time that it has acted on later ones, of each kind.
	for _, kind := range workloadKinds {
		witness := newScene(t, shared, false).runningWorkload(kind, 1)
		witness.edit(image("web:v2"))
		witness.awaitDone()
	}
	for _, w := range all {
		if w.kind == deploymentKind {
			w.awaitRolledOut()
		}
	}
	for _, r := range get(s.Requests(s.namespace))(s) {
		// The cache holds pods with any value of the label. Berth may ask whether one that left it was deleted.
		looksUpPod := r.Verb == "get" && r.Resource == "pods" && strings.Contains(r.Name, "-false-")
		if !looksUpPod {
			s.Errorf("%s sent %s %s", r.User, r.Verb, r.URI)
		}
	}
}

func TestWorkloadsWithoutThePolicies(t *testing.T) {
	t.Parallel()
	ownGate := func(c *v1alpha1.CloneSet) {
		c.Spec.Template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
	}
	cases := map[string]struct {
		kind        workloadKind
		edits       []edit
		wantKept    int
		wantDrained bool
	}{
		"a Deployment rolls as it always did": {kind: deploymentKind},
		"a StatefulSet is updated undrained":  {kind: statefulSetKind, wantKept: simulatedNodes},
		"a DaemonSet is updated undrained":    {kind: daemonSetKind, wantKept: simulatedNodes},
		"a StatefulSet with its own gate is drained": {
			kind: statefulSetKind, edits: []edit{ownGate}, wantKept: simulatedNodes, wantDrained: true,
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			s.must(s.SetPolicies(s.ctx, s.namespace, false))
			web := s.runningWorkload(c.kind, simulatedNodes, c.edits...)
			before := s.pods()
			stop := s.watchDrains()
			web.edit(image("web:v2"))
			web.awaitDone()
			drained, seen := stop()
			kept := s.keptPods(before)
			if drained != c.wantDrained || seen.FewestServing < simulatedNodes-1 || len(kept) != c.wantKept {
				s.Errorf("drained is %t, %v were kept, and the watch saw %+v", drained, kept, seen)
			}
			s.expectRunning("web:v2", "v2")
			if !c.wantDrained {
				web.expectToldOnceOfPolicies()
			}
		})
	}
}

func (w workload) expectToldOnceOfPolicies() {
	w.Helper()
	const reason = berthv1alpha1.ConditionNoAdmissionPolicy
	w.awaitCondition(reason, anyReason)
	w.awaitEvent(reason)
	ofReason := metav1.ListOptions{FieldSelector: "reason=" + reason}
	events := get(w.Kube.CoreV1().Events(w.namespace).List(w.ctx, ofReason))(w.scene).Items
	if len(events) != 1 || events[0].Count > 1 {
		w.Errorf("the events are %+v", events)
	}
}
