package podstate

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	earlier = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	now     = earlier.Add(time.Hour)
)

// ready is the Ready condition, with the same words as its reason and its message.
func ready(status corev1.ConditionStatus, why string, since time.Time) corev1.PodCondition {
	return corev1.PodCondition{
		Type:               corev1.PodReady,
		Status:             status,
		Reason:             why,
		Message:            why,
		LastTransitionTime: metav1.NewTime(since),
	}
}

func podWith(conditions ...corev1.PodCondition) *corev1.Pod {
	return &corev1.Pod{Status: corev1.PodStatus{Conditions: conditions}}
}

func TestConditionsTimeMovesOnlyWithItsStatus(t *testing.T) {
	written := ready(corev1.ConditionFalse, "New", time.Time{})
	for name, c := range map[string]struct {
		pod                    *corev1.Pod
		afterSet, afterReplace corev1.PodCondition
	}{
		"a missing condition is added": {
			pod:          podWith(),
			afterSet:     ready(corev1.ConditionFalse, "New", now),
			afterReplace: ready(corev1.ConditionFalse, "New", now),
		},
		"one with another status is overwritten": {
			pod:          podWith(ready(corev1.ConditionTrue, "Old", earlier)),
			afterSet:     ready(corev1.ConditionFalse, "New", now),
			afterReplace: ready(corev1.ConditionFalse, "New", now),
		},
		"one with the same status is reworded only by ReplaceCondition": {
			pod:          podWith(ready(corev1.ConditionFalse, "Old", earlier)),
			afterSet:     ready(corev1.ConditionFalse, "Old", earlier),
			afterReplace: ready(corev1.ConditionFalse, "New", earlier),
		},
	} {
		t.Run(name, func(t *testing.T) {
			set := c.pod.DeepCopy()
			SetCondition(set, written, now)
			if diff := cmp.Diff(podWith(c.afterSet), set); diff != "" {
				t.Errorf("after SetCondition:\n%s", diff)
			}
			replaced := c.pod.DeepCopy()
			ReplaceCondition(replaced, written, now)
			if diff := cmp.Diff(podWith(c.afterReplace), replaced); diff != "" {
				t.Errorf("after ReplaceCondition:\n%s", diff)
			}
		})
	}
}

func TestMissingConditionIsNeitherTrueNorFalse(t *testing.T) {
	pod := podWith(ready(corev1.ConditionTrue, "", now))
	if !Is(pod, corev1.PodReady, corev1.ConditionTrue) || Is(pod, corev1.PodReady, corev1.ConditionFalse) {
		t.Error("the pod's condition is misread")
	}
	if Is(pod, corev1.PodScheduled, corev1.ConditionTrue) || Is(pod, corev1.PodScheduled, corev1.ConditionFalse) {
		t.Error("a missing condition has a status")
	}
}

func TestGateIsListedInTheSpec(t *testing.T) {
	pod := podWith(ready(corev1.ConditionTrue, "", now))
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/gate"}}
	if !HasGate(pod, "example.com/gate") {
		t.Error("a listed gate is not found")
	}
	if HasGate(pod, corev1.PodReady) {
		t.Error("a condition is taken for a gate")
	}
}
