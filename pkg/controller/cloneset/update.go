package cloneset

import (
	"context"

	"github.com/berth-project/berth/internal/clonesetplan"
)

// updateInPlace starts or advances one pod's update.
func (p *pass) updateInPlace(ctx context.Context, action *clonesetplan.Action) error {
	step := p.updater.Advance
	if action.Verb == clonesetplan.UpdateInPlace {
		step = p.updater.Start
	}
	result, err := step(ctx, action.Pod, action.Target)
	if err == nil && action.Verb == clonesetplan.UpdateInPlace {
		p.metrics.count("in_place", "started", nil)
	}
	p.memory.verdict.Wrote(action.Pod, action.Target.Revision, err, p.clock.Now())
	p.metrics.advanced(action.Pod, result, err, p.clock.Now())
	return err
}
