package cloneset

import (
	"context"

	clonesetplan "github.com/berth-project/berth/pkg/controller/cloneset/internal/plan"
)

// updateInPlace starts or advances one pod's update.
func (p *pass) updateInPlace(ctx context.Context, action *clonesetplan.Action) error {
	step := p.updater.Advance
	if action.Verb == clonesetplan.UpdateInPlace {
		step = p.updater.Start
	}
	result, err := step(ctx, action.Pod, action.Target)
	p.memory.verdict.Wrote(action.Pod, action.Target.Revision, err, p.clock.Now())

	starts := err == nil && action.Verb == clonesetplan.UpdateInPlace
	// A pod on its way back has failed its update, and will not complete one.
	if action.Target.Abandon {
		if starts {
			p.metrics.count("in_place", "failed", nil)
		}
		return err
	}
	if starts {
		p.metrics.count("in_place", "started", nil)
	}
	p.metrics.advanced(action.Pod, result, err, p.clock.Now())
	return err
}
