package cli

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/cloneset/preview"
)

// complete reports whether the rollout is done, or why it never will be without an edit. It does not rest on the
// reason alone: an earlier controller says ProgressPartitionAvailable beside unready pods, and after a revert.
func (r *statusReport) complete() (bool, error) {
	available := r.Status.AvailableReplicas >= r.Replicas && r.counts.ready >= r.Replicas
	switch r.progressing.Reason {
	case v1alpha1.ReasonCloneSetAvailable:
		return available && r.counts.old == 0, nil
	case v1alpha1.ReasonRevertHeldByPartition:
		return false, r.heldRevertError()
	case v1alpha1.ReasonProgressPartitionAvailable:
		if isReverted(&r.Status) {
			return false, r.heldRevertError()
		}
		return available, nil
	default:
		return false, nil
	}
}

// isReverted reports whether the set is going to a revision that all its pods have run before.
func isReverted(status *v1alpha1.CloneSetStatus) bool {
	return status.UpdateRevision == status.CurrentRevision || status.UpdateRevision == status.LastAvailableRevision
}

// heldRevertError says which pods the partition keeps from a revert. It is nil if they have moved on since the status
// was written.
func (r *statusReport) heldRevertError() error {
	if r.counts.old == 0 {
		return nil
	}
	revisions := apiobject.SampleNames(sets.List(r.counts.oldRevisions))
	return fmt.Errorf("the partition keeps %d pods on the abandoned revision %s; "+
		"lower it, or run kubectl berth undo %s", r.counts.old, revisions, r.Name)
}

// podCounts are taken from a set's active pods, not from its status.
type podCounts struct {
	ready int32
	// old counts the pods that do not run the update revision, and oldRevisions names what they run.
	old          int32
	oldRevisions sets.Set[string]
}

func countPods(snapshot preview.Snapshot) podCounts {
	counts := podCounts{oldRevisions: sets.New[string]()}
	updated := updateHashes(snapshot)
	for _, pod := range snapshot.Pods {
		if !podstate.Active(pod) {
			continue
		}
		if podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue) {
			counts.ready++
		}
		podRevision := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
		if !updated.Has(revision.Hash(podRevision)) {
			counts.old++
			counts.oldRevisions.Insert(podRevision)
		}
	}
	return counts
}

// updateHashes returns the hashes of the update revision and of all others that hold the same template.
func updateHashes(snapshot preview.Snapshot) sets.Set[string] {
	name := snapshot.Set.Status.UpdateRevision
	hashes := sets.New(revision.Hash(name))
	history := decodeHistory(snapshot.Revisions)
	update := history.Named(name)
	if update == nil || update.Template == nil {
		return hashes
	}
	for _, other := range history {
		if other.Holds(update.Template) {
			hashes.Insert(revision.Hash(other.Name))
		}
	}
	return hashes
}
