package cli

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// cloneSet is a CloneSet as a workload.
type cloneSet struct{ *v1alpha1.CloneSet }

func (cloneSet) kind() *kind { return cloneSetKind }

func (c cloneSet) template() (*corev1.PodTemplateSpec, error) {
	if c.Spec.DecodeError != "" {
		return nil, errors.New("the template cannot be decoded: " + c.Spec.DecodeError)
	}
	return &c.Spec.Template, nil
}

const cloneSetPausedPath = "/spec/updateStrategy/paused"

func (c cloneSet) pause() (edit, error) {
	e := newEdit(c, "paused")
	e.patch.Add(cloneSetPausedPath, true)
	return e, nil
}

// resume removes the field, since one that is absent has no owner to conflict with.
func (c cloneSet) resume() edit {
	e := newEdit(c, "resumed")
	// The Add lets the Remove succeed on a set that was not paused.
	e.patch.Add(cloneSetPausedPath, false)
	e.patch.Remove(cloneSetPausedPath)
	return e
}

func (c cloneSet) pauseFields() []fieldpath.Path {
	if !c.Spec.UpdateStrategy.Paused {
		return nil
	}
	return []fieldpath.Path{fieldpath.MakePathOrDie("spec", "updateStrategy", "paused")}
}

func (c cloneSet) partition() partition {
	if !hasPartition(&c.Spec.UpdateStrategy) {
		return partition{}
	}
	return partition{"/spec/updateStrategy/partition", c.Spec.UpdateStrategy.Partition.String()}
}

func (c cloneSet) whyUpdatesWait() string {
	strategy := c.Spec.UpdateStrategy
	strategy.Partition = nil
	return whyOldPodsStay(&strategy)
}

// whyOldPodsStay says what in a strategy keeps pods on their old revision, or "".
func whyOldPodsStay(strategy *v1alpha1.CloneSetUpdateStrategy) string {
	switch {
	case strategy.Type == v1alpha1.OnDeleteCloneSetUpdateStrategyType:
		return "updateStrategy.type is OnDelete, so only new pods get the template"
	case strategy.Paused:
		return "the set is paused, so no update starts"
	case hasPartition(strategy):
		return "the partition of " + strategy.Partition.String() + " stays on old revisions"
	default:
		return ""
	}
}

// hasPartition reports whether the partition is set to something other than 0 or 0%.
func hasPartition(strategy *v1alpha1.CloneSetUpdateStrategy) bool {
	return strategy.Partition != nil && strings.Trim(strategy.Partition.String(), "0%") != ""
}
