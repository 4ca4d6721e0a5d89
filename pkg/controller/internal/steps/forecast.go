package steps

import berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"

// Stage is a snapshot in which a run stands at one step, whatever its pods do.
type Stage struct {
	// Step is 0 for a rollout that takes no steps from here.
	Step     int
	Snapshot Snapshot
}

// Stages returns the steps that lie ahead if each passes, for a forecast.
func (c *Canary) Stages() (stages []Stage) {
	if !inSteps(c.next) || c.undecided {
		return []Stage{c.stage(0, c.next)}
	}
	if c.next.Phase.Stopped() || c.next.Phase == berthv1alpha1.CanaryHeld {
		return []Stage{c.stage(0, c.next)}
	}
	for run := *c.next; ; run = c.atNextStep(run) {
		stages = append(stages, c.stage(int(run.Step), new(run)))
		if run.PastSteps() {
			return stages
		}
	}
}

func (c *Canary) stage(step int, run *record) Stage {
	snapshot := c.snapshot
	snapshot.supposed = run
	return Stage{Step: step, Snapshot: snapshot}
}
