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

// podCounts are taken from a set's active pods, not from its status.
type podCounts struct {
	ready, old int32
	// oldRevisions are those of the old pods.
	oldRevisions sets.Set[string]
}

func countPods(snapshot *preview.Snapshot) podCounts {
	counts := podCounts{oldRevisions: sets.New[string]()}
	updateHashes := sets.New(revision.Hash(snapshot.Set.Status.UpdateRevision))
	for _, r := range snapshot.History {
		if snapshot.Update != nil && r.Holds(snapshot.Update.Template) {
			updateHashes.Insert(revision.Hash(r.Name))
		}
	}
	for _, pod := range snapshot.Pods {
		if !podstate.Active(pod) {
			continue
		}
		if podstate.Is(pod, corev1.PodReady, corev1.ConditionTrue) {
			counts.ready++
		}
		if name := pod.Labels[appsv1.ControllerRevisionHashLabelKey]; !updateHashes.Has(revision.Hash(name)) {
			counts.old++
			counts.oldRevisions.Insert(name)
		}
	}
	return counts
}

// isReverted reports whether the set is going to a revision that all its pods have run before.
func isReverted(status *v1alpha1.CloneSetStatus) bool {
	return status.UpdateRevision == status.CurrentRevision || status.UpdateRevision == status.LastAvailableRevision
}

// complete reports whether the rollout is done, or why it never will be without an edit. It does not rest on the
// reason alone: an earlier controller says ProgressPartitionAvailable beside unready pods, and after a revert.
func (r *statusReport) complete() (bool, error) {
	available := r.Status.AvailableReplicas >= r.Replicas && r.counts.ready >= r.Replicas
	switch r.progress.Reason {
	case v1alpha1.ReasonCloneSetAvailable:
		return available && r.counts.old == 0, nil
	case v1alpha1.ReasonRevertHeldByPartition:
		return false, r.heldRevert()
	case v1alpha1.ReasonProgressPartitionAvailable:
		if isReverted(&r.Status) {
			return false, r.heldRevert()
		}
		return available, nil
	default:
		return false, nil
	}
}

// heldRevert is nil if the pods have moved on since the status was read.
func (r *statusReport) heldRevert() error {
	if r.counts.old == 0 {
		return nil
	}
	return fmt.Errorf("the partition keeps %d pods on the abandoned revision %s; "+
		"lower it, or run kubectl berth undo %s", r.counts.old, apiobject.SampleNames(sets.List(r.counts.oldRevisions)), r.Name)
}
