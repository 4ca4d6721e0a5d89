package inplace

import (
	"strings"
	"time"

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

// Target is the revision that a pod is going to.
type Target struct {
	// Revision names it.
	Revision string
	// Template is its template. Without one, an update whose annotations were lost ends as it is.
	Template *corev1.PodTemplateSpec
	// Change leads to it from the pod's revision. Advance needs it only after the update's
	// annotations were lost, for what the template does not tell: removals, resizes and restarts.
	Change Change
	// AdmittedImages maps containers to the images that admission gives a new pod, where those are not
	// the template's. Change must name the same. Start records them, so Advance can do without.
	AdmittedImages map[string]string
	// RestartOn lists more annotations whose change restarts the containers.
	RestartOn []string
	// From names the revision that the pod leaves. Start records it for Progress.From.
	From string
	// Abandon says that this target takes the pod back from an update that cannot complete.
	// Containers that have not restarted for that update are then not stopped. Without a Template,
	// the pod keeps what has been applied so far.
	Abandon bool
	// GracePeriod is how long the pod is out of service before a container restarts.
	GracePeriod time.Duration
	// NoDrain names containers that may restart while the pod stays in service.
	NoDrain []string
	// Decorate, if set, adds the caller's labels and annotations to each write, and its
	// conditions to the first and the last. The pod is a copy, and phase is the one that the write leaves it in.
	Decorate func(pod *corev1.Pod, phase Phase)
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

func (p Policy) isOn(pod *corev1.Pod, revision string) bool {
	return labels.SelectorFromValidatedSet(p.revisionLabels(revision)).Matches(labels.Set(pod.Labels))
}
