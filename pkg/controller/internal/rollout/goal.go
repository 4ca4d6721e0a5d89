package rollout

import "github.com/berth-project/berth/internal/pod/revision"

// Goal is where the pods are going. A rollback is an ordinary rollout with another goal.
type Goal struct {
	Reason Reason
	// Target is nil if the template could not be stored.
	Target *revision.Revision
	// KeepOld is how many pods stay on other revisions: the partition.
	KeepOld  int
	Limits   Limits
	Strategy Strategy
	Paused   bool
	// Refusal says why the target cannot be rolled out; empty if it can.
	Refusal string
	// HasSubstitute says that while the target is refused, new pods are made from an older revision.
	HasSubstitute bool

	// The rest is set only for a workload that names a RolloutPolicy.

	// Stable, while steps are under way, is the revision for any pod beyond them. It is nil if there is none to build.
	Stable *revision.Revision
	// KeepStale is how many pods may not have both the target and the present configuration.
	KeepStale int
	Tracks    Tracks
}

// Reason is why a goal has its target.
type Reason int

const (
	// NewTemplate goes to a template that is not the stable revision's.
	NewTemplate Reason = iota
	// StableTemplate goes to the stable revision, which the template holds: nothing was edited, or it was reverted.
	StableTemplate
	// PartitionRollback returns the updated pods beyond the partition to the stable revision.
	PartitionRollback
	// AutoRollback returns all pods to the last available revision or, after a failed step, to the stable one.
	AutoRollback
	// BeyondStep returns to the stable revision the pods that a canary step does not call for.
	BeyondStep
)

// Strategy is what may be done to an old pod.
type Strategy int

// The strategies, named as a CloneSet's are.
const (
	InPlaceIfPossible Strategy = iota
	InPlaceOnly
	ReCreate
	OnDelete
)

// IsUpdated reports whether the pod's label names the target.
func (g *Goal) IsUpdated(pod *Pod) bool { return pod.Revision != nil && pod.Revision == g.Target }

// IsOld is the opposite of IsUpdated.
func (g *Goal) IsOld(pod *Pod) bool { return !g.IsUpdated(pod) }

// IsUpdatedAndReady reports whether the pod proves that the target works.
func (g *Goal) IsUpdatedAndReady(pod *Pod) bool { return g.IsUpdated(pod) && pod.IsReady() }

// IsRollback reports whether the target is not the template's revision.
func (g *Goal) IsRollback() bool { return g.Reason != NewTemplate && g.Reason != StableTemplate }

// ReturningTo keeps the limits and the strategy. What is wrong with the template is no obstacle to a rollback.
func (g Goal) ReturningTo(target *revision.Revision, keepOld int, reason Reason) *Goal {
	g.Reason = reason
	g.Target = target
	g.KeepOld = keepOld
	g.Refusal = ""
	return &g
}

// StandIn is the revision of a pod that only stands in for one that is updated. A step has no room for another canary.
func (g *Goal) StandIn() *revision.Revision {
	if g.Stable != nil && g.Reason == NewTemplate {
		return g.Stable
	}
	return g.Target
}

// CanUpdate reports whether there is a revision to update to, and a strategy that does so.
func (g *Goal) CanUpdate() bool { return g.Target != nil && g.Refusal == "" && g.Strategy != OnDelete }

// IsStranded reports whether the pod is out of service on a revision that the workload has turned back from.
func (g *Goal) IsStranded(pod *Pod) bool {
	turnedBack := g.Reason == StableTemplate || g.Reason == AutoRollback
	return turnedBack && g.CanUpdate() && g.IsOld(pod) && !pod.IsReady()
}
