package plan

import (
	"testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestAbandonedUpdateStopsAnInPlaceOnlyRolloutUntilTheTemplateChanges(t *testing.T) {
	const note = newRevision + ": the resize is infeasible"
	w := newWorld(
		cloneSet().MaxUnavailable(2).InPlaceOnly(),
		readyPods(1, oldRevision).Annotation(v1alpha1.AbandonedUpdateAnnotation, note).And(readyPods(2, oldRevision)),
	)
	expectEqual(t, w.plan().Actions, nil)
	expectContains(t, w.progressing().Message, "the resize is infeasible")

	w.revertTemplate()
	w.apply()
	expectEqual(t, w.pod("web-01").Annotations[v1alpha1.AbandonedUpdateAnnotation], "")
}
