package cloneset

import (
	"context"

	"github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
	"github.com/berth-project/berth/pkg/controller/internal/admission"
)

// newDryRuns starts with what earlier syncs have learned of this update revision.
func (s *setSync) newDryRuns(snapshot plan.Snapshot) *admission.Check {
	isNew := s.memory.admission.Follow(snapshot.Update, snapshot.ClaimTemplates())
	if isNew && snapshot.Update != nil {
		s.memory.revisions.invalid.Delete(snapshot.Update.Name) // its claim templates may have changed
	}
	return s.memory.admission.NewCheck(s.kube.CoreV1(), s.clock, plan.TrialPods{Set: snapshot.Set}, snapshot.Update)
}

// checkAdmission has the API server judge what a plan would do, before any old pod depends on it.
func (s *setSync) checkAdmission(ctx context.Context, dryRuns *admission.Check, p *plan.Plan) (planAgain bool) {
	planAgain = dryRuns.Ask(ctx, p)
	if !planAgain {
		s.wake.At(dryRuns.RenewAt(p))
	}
	return planAgain
}

// rememberInvalid keeps a pod that validation refuses from being tried again.
func (s *setSync) rememberInvalid(refused *refusedCreation) {
	s.memory.revisions.invalid.Insert(refused.revision.Name)
	s.memory.admission.CreationRefused(refused.revision, refused.pod, refused.err, s.clock.Now())
}
