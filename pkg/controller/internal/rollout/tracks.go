package rollout

import (
	corev1 "k8s.io/api/core/v1"

	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// Tracks decides the value of a pod's TrackLabel. The zero value gives none.
type Tracks struct {
	Labelled bool
	// Stable names the revision whose pods are stable. If it is empty, all are.
	Stable string
	// ByConfiguration makes canaries of those of them that have the present configuration.
	ByConfiguration bool
}

// OfStarting is the track of a pod whose containers start now, with this revision.
func (t Tracks) OfStarting(revision string) string { return t.of(revision, true) }

// Of is the track of a pod as it runs.
func (t Tracks) Of(pod *Pod) string { return t.of(pod.RevisionName(), pod.HasConfiguration()) }

func (t Tracks) of(revision string, hasConfiguration bool) string {
	switch {
	case !t.Labelled:
		return ""
	case t.Stable == "":
		return berthv1alpha1.TrackStable
	case revision != t.Stable, t.ByConfiguration && hasConfiguration:
		return berthv1alpha1.TrackCanary
	default:
		return berthv1alpha1.TrackStable
	}
}

// Mark gives a pod these values of TrackLabel and CanaryAnnotation. An empty one removes its key.
type Mark struct {
	Pod           *corev1.Pod
	Track, Canary string
}

// Subject implements Action.
func (a Mark) Subject() *corev1.Pod { return a.Pod }
