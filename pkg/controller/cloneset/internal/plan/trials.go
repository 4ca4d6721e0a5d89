package plan

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/rollout"
	"github.com/berth-project/berth/pkg/inplace"
)

// TrialPods is a set as its dry runs see it.
type TrialPods struct{ Set *v1alpha1.CloneSet }

// TrialPod returns a pod of the revision, and its claims.
func (t TrialPods) TrialPod(r *revision.Revision, now time.Time) (*corev1.Pod, []*corev1.PersistentVolumeClaim) {
	creation := Creation{Revision: r}
	return creation.Pod(t.Set, rollout.TrialID, now), creation.Claims(t.Set, rollout.TrialID)
}

// Disowned is the function of that name, for this set.
func (t TrialPods) Disowned(sent, admitted *corev1.Pod) string {
	return Disowned(t.Set, sent, admitted)
}

// RevisionLabels are the in-place updater's default ones.
func (TrialPods) RevisionLabels(revision string) map[string]string {
	return inplace.DefaultRevisionLabels(revision)
}

// ClaimTemplates is the text of the claim templates that the update revision remembers, or "".
func (s Snapshot) ClaimTemplates() string {
	if s.Update == nil {
		return ""
	}
	return s.Update.Annotations[ClaimTemplatesAnnotation]
}

// With returns the snapshot with what dry runs have shown.
func (s Snapshot) With(answers rollout.Answerer) Snapshot {
	s.Admission = answers.Answers(Patience(&s.Set.Spec))
	s.Refusal = cmp.Or(s.Refusal, answers.Refusal())
	return s
}
