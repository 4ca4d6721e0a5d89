package podedit

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podstate"
)

// scenario is one edit of a pod, and what others may do to that pod before the patch arrives.
type scenario struct {
	// given makes the pod from servingPod.
	given   change
	require func(*Edit)
	edit    change
	// survives names changes that the patch must apply on top of, and leave as they are.
	survives map[string]change
	// conflictsWith names changes that must make the patch fail.
	conflictsWith map[string]change
}

// run sends the edit to the pod as it was read, and to each pod that was changed meanwhile.
func (s scenario) run(t *testing.T) {
	read := s.given.on(servingPod())

	t.Run("applies to the pod as it was read", func(t *testing.T) { s.expectApplies(t, read, read) })
	for name, meanwhile := range s.survives {
		t.Run("survives "+name, func(t *testing.T) { s.expectApplies(t, read, nextVersion(read, meanwhile)) })
	}
	for name, meanwhile := range s.conflictsWith {
		t.Run("conflicts with "+name, func(t *testing.T) {
			pods := &server{T: t, stored: nextVersion(read, meanwhile)}
			if _, err := s.editOf(read).Send(t.Context(), pods); !apierrors.IsConflict(err) {
				t.Errorf("got %v for the patches %s", err, pods.patches)
			}
		})
	}
}

func (s scenario) editOf(pod *corev1.Pod) *Edit {
	edit := New(pod)
	if s.require != nil {
		s.require(edit)
	}
	if s.edit != nil {
		s.edit(edit.Pod)
	}
	return edit
}

func (s scenario) expectApplies(t *testing.T, read, stored *corev1.Pod) {
	t.Helper()
	pods := &server{T: t, stored: stored}
	patched, err := s.editOf(read).Send(t.Context(), pods)
	if err != nil {
		t.Fatalf("got %v for the patches %s", err, pods.patches)
	}
	if diff := cmp.Diff(s.edit.on(stored), patched); diff != "" {
		t.Errorf("the patches %s give another pod than the edit:\n%s", pods.patches, diff)
	}
}

func nextVersion(pod *corev1.Pod, meanwhile change) *corev1.Pod {
	next := meanwhile.on(pod)
	next.ResourceVersion = "2"
	return next
}

func runAll(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, s.run)
	}
}

func TestEveryPatchIsForOnePodInAnyVersion(t *testing.T) {
	scenario{
		survives: map[string]change{
			"a status write":         setPodIP,
			"a new finalizer":        addFinalizer("example.com/theirs"),
			"a manager that applies": addManager(metav1.ManagedFieldsOperationApply),
			"a resize":               all(setCPU("app", "3"), setGeneration(2)),
		},
		conflictsWith: map[string]change{"a successor of the same name": replacePod},
	}.run(t)
}

func TestEditLeavesTheGivenPodAlone(t *testing.T) {
	pod := servingPod()
	scenario{edit: all(setLabel("app", "other"), setImage("app", "app:2"), setFalse(gate))}.expectApplies(t, pod, pod)
	if diff := cmp.Diff(servingPod(), pod); diff != "" {
		t.Error(diff)
	}
}

func TestMetadataIsComparedAndSwapped(t *testing.T) {
	runAll(t, map[string]scenario{
		"changing a label": {
			edit:     setLabel("example.com/version", "2"),
			survives: map[string]change{"a change of another label": setLabel("app", "other")},
			conflictsWith: map[string]change{
				"another value": setLabel("example.com/version", "3"),
				"its removal":   removeLabel("example.com/version"),
			},
		},
		"adding a label": {
			edit:          setLabel("new", "mine"),
			survives:      map[string]change{"another new label": setLabel("other", "theirs")},
			conflictsWith: map[string]change{"the same new label": setLabel("new", "theirs")},
		},
		"adding a label with no value": {
			edit: setLabel("new", ""),
		},
		"removing a label": {
			edit:          removeLabel("app"),
			survives:      map[string]change{"a new label": setLabel("other", "theirs")},
			conflictsWith: map[string]change{"another value": setLabel("app", "other")},
		},
		"changing an annotation": {
			edit:          setAnnotation("note", "2"),
			survives:      map[string]change{"a new annotation": setAnnotation("other", "theirs")},
			conflictsWith: map[string]change{"another value": setAnnotation("note", "3")},
		},
		"adding the first annotation": {
			given:         removeAnnotations,
			edit:          setAnnotation("new", "mine"),
			conflictsWith: map[string]change{"an annotation that it would wipe": setAnnotation("other", "theirs")},
		},
		"adding a finalizer": {
			edit:          addFinalizer("example.com/mine"),
			conflictsWith: map[string]change{"a finalizer that it would drop": addFinalizer("example.com/theirs")},
		},
		"adding the first finalizer": {
			given:         removeFinalizers,
			edit:          addFinalizer("example.com/mine"),
			conflictsWith: map[string]change{"a finalizer that it would drop": addFinalizer("example.com/theirs")},
		},
		"removing the last finalizer": {
			edit:          removeFinalizers,
			conflictsWith: map[string]change{"a finalizer that it would drop": addFinalizer("example.com/theirs")},
		},
		"clearing managedFields": {
			edit:          clearManagedFields,
			survives:      map[string]change{"a manager that updates": addManager(metav1.ManagedFieldsOperationUpdate)},
			conflictsWith: map[string]change{"a manager that applies": addManager(metav1.ManagedFieldsOperationApply)},
		},
	})
}

func TestContainersAreComparedAndSwapped(t *testing.T) {
	runAll(t, map[string]scenario{
		"changing an image": {
			edit:          setImage("logs", "logs:2"),
			survives:      map[string]change{"a new image in another container": setImage("app", "app:3")},
			conflictsWith: map[string]change{"another image": setImage("logs", "logs:3")},
		},
		"changing an init container's image": {
			edit:          setImage("sidecar", "sidecar:2"),
			conflictsWith: map[string]change{"another image": setImage("sidecar", "sidecar:3")},
		},
		"resizing": {
			edit:          setCPU("app", "2"),
			survives:      map[string]change{"a status write": setPodIP},
			conflictsWith: map[string]change{"a new generation": all(setCPU("app", "3"), setGeneration(2))},
		},
		"resizing where pods have no generation": {
			given: setGeneration(0),
			edit:  setCPU("app", "2"),
		},
	})
}

func TestConditionsAreComparedAndSwapped(t *testing.T) {
	runAll(t, map[string]scenario{
		"changing a condition": {
			edit:     setFalse(gate),
			survives: map[string]change{"a change of another condition": setFalse(corev1.PodReady)},
			conflictsWith: map[string]change{
				"another status":       setFalse(gate),
				"another message":      reword(gate),
				"a move to a new slot": swapConditions,
			},
		},
		"adding the first condition": {
			given:         removeConditions,
			edit:          addCondition(gate),
			survives:      map[string]change{"another status write": setPodIP},
			conflictsWith: map[string]change{"a condition that it would wipe": addCondition(corev1.PodScheduled)},
		},
		"adding a further condition": {
			edit:          addCondition("new"),
			conflictsWith: map[string]change{"itself, sent twice": addCondition("new")},
		},
		"adding a further condition with a label": {
			edit:          all(addCondition("new"), setLabel("new", "mine")),
			survives:      map[string]change{"another new condition": addCondition(corev1.PodScheduled)},
			conflictsWith: map[string]change{"itself, sent twice": all(addCondition("new"), setLabel("new", "mine"))},
		},
		"adding a further condition with an annotation": {
			edit:     all(addCondition("new"), setAnnotation("new", "mine")),
			survives: map[string]change{"another new condition": addCondition(corev1.PodScheduled)},
		},
	})
}

func TestRequirementsGuardWhatThePatchDoesNotChange(t *testing.T) {
	runAll(t, map[string]scenario{
		"the version": {
			require:       (*Edit).RequireVersion,
			conflictsWith: map[string]change{"any write": setPodIP},
		},
		"all labels": {
			require:       (*Edit).RequireLabels,
			survives:      map[string]change{"a new annotation": setAnnotation("other", "theirs")},
			conflictsWith: map[string]change{"a new label": setLabel("other", "theirs")},
		},
		"an annotation that is set": {
			require:  func(e *Edit) { e.RequireAnnotation("note") },
			survives: map[string]change{"a new annotation": setAnnotation("other", "theirs")},
			conflictsWith: map[string]change{
				"another value": setAnnotation("note", "2"),
				"its removal":   removeAnnotations,
			},
		},
		"an annotation that is absent": {
			require:       func(e *Edit) { e.RequireAnnotation("absent") },
			survives:      map[string]change{"another new annotation": setAnnotation("other", "theirs")},
			conflictsWith: map[string]change{"its arrival": setAnnotation("absent", "theirs")},
		},
		"an annotation of a pod that has none": {
			given:         removeAnnotations,
			require:       func(e *Edit) { e.RequireAnnotation("absent") },
			conflictsWith: map[string]change{"its arrival": setAnnotation("absent", "theirs")},
		},
		"a condition": {
			require: func(e *Edit) { e.RequireCondition(gate) },
			conflictsWith: map[string]change{
				"another status":  setFalse(gate),
				"another message": reword(gate),
			},
		},
		"a condition without a message": {
			given:         func(pod *corev1.Pod) { podstate.Condition(pod, gate).Message = "" },
			require:       func(e *Edit) { e.RequireCondition(gate) },
			conflictsWith: map[string]change{"another status": setFalse(gate)},
		},
		"Ready": {
			require:       func(e *Edit) { e.RequireCondition(corev1.PodReady) },
			survives:      map[string]change{"the kubelet's rewording": reword(corev1.PodReady)},
			conflictsWith: map[string]change{"another status": setFalse(corev1.PodReady)},
		},
		"a condition that is absent": {
			require:  func(e *Edit) { e.RequireCondition("absent") },
			survives: map[string]change{"its arrival": addCondition("absent")},
		},
		"a container": {
			require:       func(e *Edit) { e.RequireContainer("logs") },
			survives:      map[string]change{"another container's restart": setInstance("app", "second")},
			conflictsWith: map[string]change{"its restart": setInstance("logs", "second")},
		},
		"a container that runs": {
			given:    setState(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}),
			require:  func(e *Edit) { e.RequireContainer("app") },
			survives: map[string]change{"another container's restart": setInstance("logs", "second")},
			conflictsWith: map[string]change{
				"its exit":     setState(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}),
				"its back-off": setState(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}),
			},
		},
		"a sidecar": {
			require:       func(e *Edit) { e.RequireContainer("sidecar") },
			conflictsWith: map[string]change{"its restart": setInstance("sidecar", "second")},
		},
		"a container that has not started": {
			given:    setInstance("app", ""),
			require:  func(e *Edit) { e.RequireContainer("app") },
			survives: map[string]change{"its start": setInstance("app", "first")},
		},
	})
}
