package inplace

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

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
	// Restart names containers that restart even if the change leaves them alone, and RestartCause says why.
	// The revision may be the one that the pod has.
	Restart      []string
	RestartCause string
	// From names the revision that the pod leaves. Start records it for Progress.From.
	From string
	// Abandon says that this target takes the pod back from an update that cannot complete.
	// Containers that have not restarted for that update are then not stopped. Without a Template,
	// the pod keeps what has been applied so far. Toward the update's own revision, it gives up only a resize.
	Abandon bool
	// GracePeriod is how long the pod is out of service before a container restarts.
	GracePeriod time.Duration
	// NoDrain names containers that may restart while the pod stays in service.
	NoDrain []string
	// OpenEarly opens the gate as soon as the old containers are known to be gone, before the kubelet reports the new
	// ones. That costs a write, and saves up to two seconds out of service. It needs Berth's daemon on the node.
	OpenEarly bool
	// Exited is the ExitedContainers in the status of that node's NodeImage.
	Exited []string
	// NodeReadyAt, if set, is when the pod's node became Ready, or the present if it is not. Before that, an
	// instance that goes on running proves nothing.
	NodeReadyAt time.Time
	// Decorate, if set, adds the caller's labels and annotations to each write, and its
	// conditions to the first and the last. The pod is a copy, and phase is the one that the write leaves it in.
	Decorate func(pod *corev1.Pod, phase Phase)
}

// drains reports whether the effect needs the pod out of service.
func (t Target) drains(effect Effect) bool {
	return slices.ContainsFunc(effect.Restarts, func(name string) bool { return !slices.Contains(t.NoDrain, name) })
}

// accepts reports whether a record of this revision belongs to the update toward the target.
// A target without a revision accepts the records of any.
func (t Target) accepts(recordRevision string) bool {
	return recordRevision != "" && (t.Revision == "" || recordRevision == t.Revision)
}
