package podstate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func podIn(phase corev1.PodPhase) *corev1.Pod {
	return &corev1.Pod{Status: corev1.PodStatus{Phase: phase}}
}

func TestPodIsActiveUntilItFinishes(t *testing.T) {
	for phase, finished := range map[corev1.PodPhase]bool{
		corev1.PodPending:   false,
		corev1.PodRunning:   false,
		corev1.PodUnknown:   false,
		corev1.PodSucceeded: true,
		corev1.PodFailed:    true,
	} {
		pod := podIn(phase)
		if Finished(pod) != finished || Active(pod) == finished {
			t.Errorf("a pod in phase %s is finished: %v, and active: %v", phase, Finished(pod), Active(pod))
		}
	}
}

func TestTerminatingPodIsNeitherActiveNorFinished(t *testing.T) {
	pod := podIn(corev1.PodRunning)
	pod.DeletionTimestamp = new(metav1.NewTime(now))
	if Finished(pod) || Active(pod) {
		t.Errorf("it is finished: %v, and active: %v", Finished(pod), Active(pod))
	}
}

func TestKubeletLagsOnlyIfItReportsAnEarlierGeneration(t *testing.T) {
	const (
		unreported = 0
		previous   = 1
		current    = 2
	)
	for observed, want := range map[int64]bool{
		unreported: false,
		previous:   true,
		current:    false,
	} {
		pod := podIn(corev1.PodRunning)
		pod.Generation = current
		pod.Status.ObservedGeneration = observed
		if got := KubeletLags(pod); got != want {
			t.Errorf("having observed generation %d of %d, it lags: %v", observed, current, got)
		}
	}
}
