package cloneset

import (
	"context"

	"github.com/berth-project/berth/pkg/controller/cloneset/internal/admission"
	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// verdict is what the API server has said of a set's pods.
type verdict = admission.Memory

// plan has the API server judge a rollout before any old pod depends on it.
func (p *pass) plan(ctx context.Context, snapshot clonesetplan.Snapshot) clonesetplan.Plan {
	if p.memory.verdict.Follow(snapshot.Update) && snapshot.Update != nil {
		p.memory.invalidRevisions.Delete(snapshot.Update.Name) // its claim templates may change now
	}
	return p.memory.verdict.Plan(ctx, p.kube.CoreV1(), snapshot, p.clock)
}

// rememberInvalid keeps a pod that validation refuses from being tried again.
func (p *pass) rememberInvalid(refused *refusedCreation) {
	p.memory.invalidRevisions.Insert(refused.revision.Name)
	p.memory.verdict.CreationRefused(refused.revision, refused.pod, refused.err, p.clock.Now())
}
