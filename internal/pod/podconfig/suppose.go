package podconfig

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/kube/apiobject"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// Edit is a change that has yet to be made.
type Edit struct {
	Object
	Before, After Content
}

// Supposing returns a status, which may be nil, as if the edits had been made just long enough ago for pods to restart.
func Supposing(
	stored *berthv1alpha1.ConfigurationStatus, uses []Use, edits []Edit, now time.Time,
) *berthv1alpha1.ConfigurationStatus {
	if stored == nil || len(edits) == 0 {
		return stored
	}
	record := RecordIn(stored, now)
	required := Survey{Uses: uses}.sources()
	supposed := version{Digest: "supposed", Since: new(apiobject.Timestamp(now.Add(-KubeletLag)))}
	for source, timeline := range record.Timelines {
		changes := func(edit Edit) bool {
			canStart := !required[source] || edit.After.Has(source.Key)
			differs := edit.Before.Digest("", source) != edit.After.Digest("", source)
			return edit.Object == source.Object && differs && canStart
		}
		if len(timeline) > 0 && slices.ContainsFunc(edits, changes) {
			record.Timelines[source] = slices.Concat(timeline, Timeline{supposed})
		}
	}
	return record.Status(int(stored.StalePods))
}
