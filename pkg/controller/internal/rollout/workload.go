package rollout

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/inplace"
)

// Workload is what a rollout needs to know of a workload, whatever its kind.
type Workload struct {
	Now       time.Time
	Revisions Revisions
	Limits    Limits
	Options   Options
	// ReplacingLosesData says that a pod's claims are deleted with it.
	ReplacingLosesData bool
	// RevisionOf returns a pod's revision or nil, and Policy labels a pod with one. Both default to a CloneSet's way.
	RevisionOf func(*corev1.Pod) *revision.Revision
	Policy     inplace.Policy
	// MayLackGate lets a pod with no readiness gate restart in service, unless a new pod would have the gate.
	MayLackGate bool
	// KeepsNodes says that a pod's replacement runs on the same node.
	KeepsNodes bool
	// InPlaceOnlyBecause completes "the pod cannot be updated and …" under the strategy InPlaceOnly.
	InPlaceOnlyBecause string
	// Pulls is nil if the image controllers do not run.
	Pulls *Pulls
	// Configuration is nil unless the workload follows its own.
	Configuration *Configuration
	Inquiry       *Inquiry
	Diffs         Diffs
}

// Revisions are a workload's history, and the parts that some of them play. Each of those may be nil.
type Revisions struct {
	History revision.History
	// Template holds the spec's template.
	Template *revision.Revision
	// Stable is the one that a rollout comes from, and that a revert goes back to.
	Stable *revision.Revision
	// LastAvailable is the last one on which all pods were available.
	LastAvailable *revision.Revision
	// Invalid names the older ones whose pods the API server refuses.
	Invalid sets.Set[string]
}

// Buildable reports whether pods can be made from an older revision, which may be nil.
func (r Revisions) Buildable(older *revision.Revision) bool {
	return hasTemplate(older) && !r.Invalid.Has(older.Name)
}

// previousOf returns the revision that the pod had before its update, or nil. If its record is lost,
// or an earlier release wrote it, that was most likely the stable revision or the last available one.
func (r Revisions) previousOf(pod *Pod) *revision.Revision {
	if pod.Progress.From != "" {
		return r.History.Named(pod.Progress.From)
	}
	if pod.Revision == r.Stable && r.Stable != r.Template {
		return cmp.Or(r.LastAvailable, r.Stable)
	}
	return r.Stable
}

// hasTemplate reports whether a revision exists and could be decoded.
func hasTemplate(r *revision.Revision) bool { return r != nil && r.Template != nil }

// target is what the in-place updater needs to take a pod to a revision.
func (w *Workload) target(pod *Pod, to *revision.Revision, change inplace.Change) inplace.Target {
	target := w.bareTarget(pod, to.Name)
	target.Template = to.Template
	target.Change = change
	target.AdmittedImages = w.Inquiry.admittedImages(to)
	return target
}

func (w *Workload) bareTarget(pod *Pod, revisionName string) inplace.Target {
	return inplace.Target{
		Revision:    revisionName,
		GracePeriod: w.Limits.GracePeriod,
		NoDrain:     w.noDrain(pod),
		RestartOn:   w.Options.RestartOn,
	}
}

// noDrain names the containers that may restart while the pod serves.
func (w *Workload) noDrain(pod *Pod) (names []string) {
	if !w.goesUndrained(pod) {
		return w.Options.NoDrain
	}
	return ContainerNames(&pod.Spec)
}

func (w *Workload) goesUndrained(pod *Pod) bool {
	return w.MayLackGate && !podstate.HasGate(pod.Pod, v1alpha1.InPlaceUpdateReady)
}

// ContainerNames names the containers that can restart.
func ContainerNames(spec *corev1.PodSpec) (names []string) {
	for _, container := range podstate.LongRunning(spec) {
		names = append(names, container.Name)
	}
	return names
}

// ownTarget is the revision that the pod's label names.
func (w *Workload) ownTarget(pod *Pod) inplace.Target {
	target := w.ownTargetWithoutNode(pod)
	if pod.Revision != nil && mayAwaitNode(pod.Pod) {
		return w.withNode(target, pod)
	}
	return target
}

// mayAwaitNode spares most pods the look at their node. An open gate has a reason while its pod is updated in service.
func mayAwaitNode(pod *corev1.Pod) bool {
	gate := podstate.Condition(pod, v1alpha1.InPlaceUpdateReady)
	inService := gate != nil && gate.Reason != ""
	return inService || hasClosedGate(pod) || metav1.HasLabel(pod.ObjectMeta, v1alpha1.RestartingLabel)
}

func (w *Workload) ownTargetWithoutNode(pod *Pod) inplace.Target {
	if pod.Revision == nil {
		return w.bareTarget(pod, pod.RevisionName())
	}
	return w.target(pod, pod.Revision, inplace.Change{})
}

// withNode adds what is known of the pod's node. The gate may open early if a daemon watches containers there.
func (w *Workload) withNode(target inplace.Target, pod *Pod) inplace.Target {
	if w.Pulls == nil {
		return target
	}
	node, nodeImage := w.Pulls.Node(pod.Spec.NodeName)
	if node != nil {
		target.NodeReadyAt = w.Now
		ready := pulltask.NodeCondition(node, corev1.NodeReady)
		if ready.Status == corev1.ConditionTrue && ready.LastTransitionTime.Time.Before(w.Now) {
			target.NodeReadyAt = ready.LastTransitionTime.Time
		}
	}
	if daemon := w.Pulls.daemonOn(pod.Spec.NodeName); daemon != nil && daemon.RestartsContainers {
		target.OpenEarly = true
		target.Exited = nodeImage.Status.ExitedContainers
	}
	return target
}

// resumeTarget adds what a pod whose annotations were lost was most likely doing: the
// change from its previous revision, or at least its metadata.
func (w *Workload) resumeTarget(pod *Pod) inplace.Target {
	target := w.withNode(w.ownTargetWithoutNode(pod), pod)
	target.Abandon = pod.Progress.Abandoned
	if target.Template != nil && w.Inquiry.answers.NewPods[target.Revision] == nil {
		target.AdmittedImages = w.rewrittenImages(target.Template, pod)
	}
	previous := w.Revisions.previousOf(pod)
	if target.Template == nil || !hasTemplate(previous) {
		return target
	}
	// Admission may give a pod other resources than its template's.
	change, err := w.changeBetween(previous, pod.Revision)
	if err != nil {
		change, err = w.Diffs.between(previous.Template, target.Template)
	}
	if err != nil {
		change = metadataChange(previous.Template, target.Template)
	}
	target.Change = change
	return target
}

func metadataChange(from, to *corev1.PodTemplateSpec) inplace.Change {
	from = &corev1.PodTemplateSpec{ObjectMeta: from.ObjectMeta}
	to = &corev1.PodTemplateSpec{ObjectMeta: to.ObjectMeta}
	change, _ := inplace.DefaultChange(from, to) // metadata can always change in place
	return change
}
