package inplace

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/internal/kube/apiobject"
)

// Policy holds the decisions that a caller may replace. The zero value is the default.
// Its methods do no I/O.
type Policy struct {
	// RevisionLabels gives the labels that mark a pod as being on a revision.
	// Nil means DefaultRevisionLabels.
	RevisionLabels func(revision string) map[string]string

	// ComputeChange replaces DefaultChange.
	ComputeChange func(from, to *corev1.PodTemplateSpec) (Change, error)

	// ApplyChange replaces Change.ApplyTo. It edits a copy of the pod, and may set any
	// field that the API server lets a pod update set.
	ApplyChange func(pod *corev1.Pod, change Change) error

	// Completed has the last word on whether an applied change has taken effect.
	// byKubelet is the default answer.
	Completed func(pod *corev1.Pod, byKubelet bool) bool
}

// Diff returns the change from one template to another, or a *NotInPlaceError.
// Both templates must be equally defaulted.
func (p Policy) Diff(from, to *corev1.PodTemplateSpec) (Change, error) {
	if p.ComputeChange != nil {
		return p.ComputeChange(from, to)
	}
	return DefaultChange(from, to)
}

// DefaultRevisionLabels labels a pod with a revision named <prefix>-<hash>, cutting the
// prefix if a label cannot hold it.
func DefaultRevisionLabels(revision string) map[string]string {
	hash := revision
	if dash := strings.LastIndex(revision, "-"); dash > 0 {
		hash = revision[dash+1:]
		revision = apiobject.JoinName(revision[:dash], hash)
	}
	return map[string]string{
		appsv1.ControllerRevisionHashLabelKey:  revision,
		appsv1.DefaultDeploymentUniqueLabelKey: hash,
	}
}

func (p Policy) revisionLabels(revision string) map[string]string {
	if p.RevisionLabels != nil {
		return p.RevisionLabels(revision)
	}
	return DefaultRevisionLabels(revision)
}

// isOn reports whether the pod has the labels of the revision.
func (p Policy) isOn(pod *corev1.Pod, revision string) bool {
	return labels.SelectorFromValidatedSet(p.revisionLabels(revision)).Matches(labels.Set(pod.Labels))
}
